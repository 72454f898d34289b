#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace inferrel {

/// Keeps the order of members, which templates and schemas both care about.
using OrderedJson = nlohmann::ordered_json;

struct JsonLimits {
  size_t nesting;
  size_t values;
  size_t members = SIZE_MAX;  ///< Of one object.
};

/// A quick pass that says nothing of whether the text is valid.
void check_json_limits(std::string_view text, std::string_view what, const JsonLimits& limits);

/// Fails, naming `what`, unless the text is JSON within the limits on nesting and on the members of one object.
OrderedJson parse_json(std::string_view text, std::string_view what);

bool is_json(std::string_view text);

/// Appends text as it stands between a JSON string's quotes.
void append_escaped(std::string& json, std::string_view text);
std::string json_string(std::string_view text);

}  // namespace inferrel
