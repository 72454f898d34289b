#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "loading/metadata.h"

namespace inferrel {

enum class RepeatedKeys { last_wins, refuse };

/// Adds a JSON document's values to `out` under dotted keys that start with `prefix`. `source` is for messages.
///
/// An array of scalars of one kind becomes a list; the items of any other array are keyed by their index. Nulls are
/// left out. Python's Infinity and NaN are numbers, also when written {"__float__": "Infinity"}.
void flatten_json(std::string_view text, std::string_view source, std::string_view prefix, Metadata& out,
                  RepeatedKeys repeated = RepeatedKeys::last_wins);

void flatten_json_file(const std::filesystem::path& path, std::string_view prefix, Metadata& out);

/// The keys of a flattened array's objects ("layers.0", "layers.1"), for as long as they have `member`.
std::vector<std::string> item_keys(const Metadata& metadata, std::string_view array, std::string_view member);

/// `text` as a JSON string.
std::string quote_json(std::string_view text);

}  // namespace inferrel
