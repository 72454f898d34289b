#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace inferrel {

/// Typed settings by dotted key: a GGUF header, or JSON files flattened.
class Metadata {
 public:
  using Integers = std::vector<int64_t>;  ///< Also holds lists of booleans.
  using Numbers = std::vector<double>;
  using Strings = std::vector<std::string>;
  using Value = std::variant<bool, int64_t, double, std::string, Integers, Numbers, Strings>;
  using Entries = std::map<std::string, Value, std::less<>>;

  void set(std::string key, Value value) { entries_.insert_or_assign(std::move(key), std::move(value)); }
  const Entries& entries() const { return entries_; }
  bool contains(std::string_view key) const { return entries_.contains(key); }
  /// Null when the key is absent.
  const Value* find(std::string_view key) const;

  // Each getter fails, naming the key, when the value has another type, or is absent and has no fallback.
  // An integer serves as a number or a flag, a whole number as an integer, and a lone value as a list of one.
  bool flag(std::string_view key, std::optional<bool> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  std::string string(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  // Lists are empty when the key is absent.
  Integers integers(std::string_view key) const;
  Numbers numbers(std::string_view key) const;
  Strings strings(std::string_view key) const;

 private:
  Entries entries_;
};

/// For messages and `inspect`: one line, with long strings and lists shortened.
std::string to_string(const Metadata::Value& value);

}  // namespace inferrel
