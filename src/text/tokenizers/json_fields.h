#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "text/json_text.h"
#include "text/tokenizers/description.h"

// What the readers of a tokenizer's JSON files share.

namespace inferrel::tokenizers {

using Json = nlohmann::json;

/// The readers of components recurse.
inline constexpr int kDeepestJson = 64;
inline constexpr size_t kMostJsonValues = 1 << 21;

/// Discarded if it is not JSON. Fails, naming `what`, if it passes the limits.
inline Json parse_within_limits(std::string_view text, std::string_view what) {
  check_json_limits(text, what, {.nesting = kDeepestJson, .values = kMostJsonValues});
  return Json::parse(text, nullptr, false);
}

/// Null when the key is absent, as these files use either for "not set".
inline const Json& field(const Json& object, const char* key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

template <class T>
T field_or(const Json& object, const char* key, T fallback) {
  const Json& value = field(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

/// The library would also cast 1e300.
inline int64_t integer_of(const Json& value) {
  if (!value.is_number() || !(std::abs(value.get<double>()) < 0x1p62))
    fail("the model's tokenizer has {:.40} in place of an integer; get its files again", value.dump());
  return value.get<int64_t>();
}

inline std::string text_field(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

/// Visits a component, or the members of a sequence of them, which are listed under `list_key`. Returns the number
/// visited in all.
template <class Component, class Reader>
int for_each_stage(Component& component, const char* list_key, const Reader& read, int visited = 0) {
  constexpr int kMostStages = 128;
  if (component.is_null()) return visited;
  if (visited == kMostStages) fail("the tokenizer has over {} {}; get the model again", kMostStages, list_key);
  const std::string type = text_field(component, "type");
  if (type != "Sequence") {
    read(type, component);
    return visited + 1;
  }
  for (Component& member : component.at(list_key)) visited = for_each_stage(member, list_key, read, visited);
  return visited;
}

inline ListedToken listed_token(std::optional<int64_t> id, const Json& entry) {
  const bool special = field_or(entry, "special", false);
  const auto flag = [&](const char* key, bool fallback, unsigned bit) {
    return field_or(entry, key, fallback) ? bit : 0;
  };
  return {text_field(entry, "content"), id, special,
          flag("lstrip", false, kStripsLeft) | flag("rstrip", false, kStripsRight) |
              flag("single_word", false, kWholeWord) | flag("normalized", !special, kNormalized)};
}

/// Turns the JSON library's complaints into ours.
auto reading_json(const auto& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.kind.number] cause"
    fail("the model's tokenizer is malformed: {}; get its files again", message.substr(message.find(' ') + 1));
  }
}

}  // namespace inferrel::tokenizers
