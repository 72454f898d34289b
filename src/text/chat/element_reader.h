#pragma once

#include <optional>
#include <vector>

#include "text/chat/tagged_value.h"

namespace inferrel::chat {

/// Turns a call's arguments in Notation::elements into JSON as they come.
class ElementReader {
 public:
  /// The types must outlive it.
  explicit ElementReader(ArgumentTypes& types) : types_(types) {}

  /// Reads what it can, and returns how much that was. It stops before the tag that closes the call.
  size_t read(std::string_view text, std::string& json);
  bool done() const { return closers_.empty(); }

 private:
  void open(std::string_view key, std::string& json);
  void close(std::string& json);

  ArgumentTypes& types_;
  std::vector<std::string> path_;
  std::string closers_ = "}";  ///< Of the elements that hold others.
  bool after_value_ = false;
  /// The innermost element, until it turns out to hold others.
  std::optional<TaggedValue> leaf_;
  std::string space_;  ///< All of its text, for as long as that is white space.
  bool has_text_ = false;
};

}  // namespace inferrel::chat
