#pragma once

#include <memory>
#include <optional>
#include <string>

struct editline;
struct history;

namespace inferrel::cli {

/// Reads lines from the terminal, with editing and history. While one exists, Ctrl-C does not end the program.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  /// The next message; a line that ends with a backslash goes on. Ctrl-C drops what was typed, and Ctrl-D gives none.
  std::optional<std::string> read();

  /// Whether Ctrl-C was pressed since the last message was read.
  static bool interrupted();

 private:
  std::unique_ptr<::editline, void (*)(::editline*)> editor_;
  std::unique_ptr<struct ::history, void (*)(struct ::history*)> history_;
};

}  // namespace inferrel::cli
