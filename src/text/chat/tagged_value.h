#pragma once

#include "text/chat/argument_types.h"

namespace inferrel::chat {

/// Turns the text of an argument between tags into JSON as it comes. It has no quotes, so only the schema can tell the
/// string "007" or "true" from another type.
class TaggedValue {
 public:
  explicit TaggedValue(Types types) : types_(std::move(types)) {}

  bool allows(const std::string& type) const { return types_.empty() || types_.contains(type); }
  void push(std::string_view text, std::string& json);
  void finish(std::string& json);

 private:
  bool must_be_string() const;

  Types types_;
  std::string held_;
  bool is_string_ = false;
};

}  // namespace inferrel::chat
