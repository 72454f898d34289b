#pragma once

#include <map>
#include <string>
#include <vector>

#include "loading/metadata.h"

namespace inferrel::cli {

/// Named values, in the order in which they are shown.
using Record = std::vector<std::pair<std::string, Metadata::Value>>;

/// A JSON object on one line. `tables` become members that hold a list of objects.
std::string to_json(const Record& record, const std::map<std::string, std::vector<Record>>& tables = {});
std::string to_json(const std::vector<Record>& records);
/// A list of objects, each of which has its one of `tables` as the member `name`.
std::string to_json(const std::vector<Record>& records, const std::string& name,
                    const std::vector<std::vector<Record>>& tables);
std::string to_json(const Metadata::Value& value);

/// A value as a person reads it: no quotes around a string, and commas in a list.
std::string to_text(const Metadata::Value& value);

// Records with the same names.
std::string to_markdown(const std::vector<Record>& records);
std::string to_csv(const std::vector<Record>& records);

}  // namespace inferrel::cli
