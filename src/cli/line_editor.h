#pragma once

#include "base/line_reader.h"

namespace inferrel::cli {

/// Reads a chat's messages from the terminal. While one exists, Ctrl-C does not end the program.
class LineEditor {
 public:
  /// The next message; a line that ends with a backslash goes on. Ctrl-C drops what was typed, and Ctrl-D gives none.
  std::optional<std::string> read();

  /// Whether Ctrl-C was pressed since the last message was read.
  static bool interrupted() { return LineReader::interrupted(); }

 private:
  LineReader reader_;
};

}  // namespace inferrel::cli
