#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace inferrel::chat {

/// Turns the text of an argument between tags into JSON as it comes. It has no quotes, so only the schema can tell the
/// string "007" or "true" from another type.
class TaggedValue {
 public:
  /// JSON Schema's names.
  using Types = std::set<std::string>;

  /// What a tool's schema allows for each argument that it lists, and under "" for the others, if it says.
  static std::map<std::string, Types> types_of(std::string_view parameters);

  /// Empty types allow any.
  explicit TaggedValue(Types types) : types_(std::move(types)) {}

  void push(std::string_view text, std::string& json);
  void finish(std::string& json);

 private:
  bool allows(const std::string& type) const { return types_.empty() || types_.contains(type); }
  bool must_be_string() const;

  Types types_;
  std::string held_;
  bool is_string_ = false;
};

}  // namespace inferrel::chat
