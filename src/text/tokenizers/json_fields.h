#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "text/tokenizers/description.h"

// What the readers of a tokenizer's JSON files share.

namespace inferrel::tokenizers {

using Json = nlohmann::json;

/// The readers of components recurse.
inline constexpr int kDeepestJson = 64;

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

inline std::string text_field(const Json& object, const char* key) { return object.at(key).get<std::string>(); }

/// Visits a component, or the members of a sequence of them, which are listed under `list_key`.
template <class Component, class Reader>
void for_each_stage(Component& component, const char* list_key, const Reader& read) {
  if (component.is_null()) return;
  const std::string type = text_field(component, "type");
  if (type != "Sequence") return read(type, component);
  for (Component& member : component.at(list_key)) for_each_stage(member, list_key, read);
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
