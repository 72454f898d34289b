#pragma once

#include <string>
#include <string_view>

#include "text/grammar/notation.h"

namespace inferrel::chat {

/// Turns one object or list into JSON as it comes. What is JSON already passes unchanged, and the usual slips are
/// mended: a raw newline or an unknown escape in a string, a last comma, Python's quotes and constants.
class ValueReader {
 public:
  explicit ValueReader(Notation notation) : notation_(notation) {}

  /// Reads what it can of a text that starts with a bracket, and returns how much that was. It leaves only what follows
  /// the value, or a few bytes that need the next to tell what they are.
  size_t read(std::string_view text, std::string& json);
  bool done() const { return started_ && closers_.empty(); }

 private:
  // These return 0 if they need more text.
  size_t read_string(std::string_view text, std::string& json);
  size_t read_structure(std::string_view text, std::string& json);
  size_t read_word(std::string_view text, std::string& json);

  Notation notation_;
  bool started_ = false;
  std::string closers_;     ///< Of the brackets that are open, as JSON has them.
  std::string_view quote_;  ///< That will end the string being read.
  bool wants_key_ = false;
  std::string comma_;  ///< With the space after it, held until something follows.
};

/// The JSON for a word without quotes, such as 7 or True. Empty if it is none of those.
std::string_view json_of_word(std::string_view word);

}  // namespace inferrel::chat
