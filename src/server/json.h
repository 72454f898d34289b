#pragma once

#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"

namespace inferrel::server {

using Json = nlohmann::ordered_json;

inline constexpr size_t kDeepestJson = 64;
inline constexpr size_t kMostJsonValues = size_t{4} << 20;

/// Parses in linear time, within the limits above. `what` names the text in a refusal.
Json parse_json(std::string_view text, std::string_view what);

/// On one line, and valid UTF-8 whatever its strings hold.
std::string dump(const Json& value);

bool is_token(const Json& value);

/// A place in a request, which may be empty: null counts as absent. Each getter refuses the request, naming the place,
/// if the value has another type, or is absent and has no fallback.
class Field {
 public:
  explicit Field(const Json& body) : value_(&body) {}

  explicit operator bool() const { return value_ != nullptr; }
  /// A member of this object. Absent if the object is.
  Field operator[](std::string_view key) const;
  /// This if present, else the other.
  Field otherwise(const Field& other) const { return *this ? *this : other; }

  /// Null if absent.
  const Json& json() const;
  const std::string& path() const { return path_; }
  bool is_string() const { return json().is_string(); }
  bool is_list() const { return json().is_array(); }
  /// Whether it is absent, "", [] or {}.
  bool is_blank() const;

  const std::string& string() const;
  std::string string(std::string_view fallback) const { return *this ? string() : std::string(fallback); }
  bool flag(bool fallback) const;
  double number() const;
  int64_t integer(int64_t least = std::numeric_limits<int64_t>::min(),
                  int64_t most = std::numeric_limits<int64_t>::max()) const;
  const Json& object() const;
  // Lists are empty if absent.
  std::vector<std::pair<std::string_view, Field>> members() const;
  std::vector<Field> items() const;
  /// A lone string is a list of one.
  std::vector<std::string> strings() const;
  std::vector<Token> tokens() const;

  /// Answers 400 with the place, then `fault`, as in "must be a list".
  [[noreturn]] void refuse(std::string_view fault) const;

 private:
  Field(const Json* value, std::string path);
  void expect(bool holds, std::string_view kind) const;

  const Json* value_;
  std::string path_;
};

}  // namespace inferrel::server
