#pragma once

#include <memory>
#include <optional>
#include <string>

namespace inferrel {

/// Reads lines from the terminal, with editing and history. While one exists, Ctrl-C does not end the program.
///
/// It is linked into the program and not the library, which can then do without libedit.
class LineReader {
 public:
  LineReader();
  ~LineReader();

  /// Without its line ending. None after Ctrl-C or Ctrl-D. The prompt is no result, so it goes to standard error.
  std::optional<std::string> read(const char* prompt);
  void remember(const std::string& entry);

  /// Whether Ctrl-C ended the last `read`, or was pressed since.
  static bool interrupted();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace inferrel
