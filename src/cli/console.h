#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/terminal.h"
#include "cli/commands.h"

namespace inferrel::cli {

/// All its bytes, as they are.
std::string read_standard_input();

/// Writes a result to standard output at once. Fails if it cannot, as on a full disk.
void print(std::string_view text);

/// Writes a line to standard error.
void note(std::string_view line);

/// For text that holds names from files: valid UTF-8 that neither breaks the line nor steers the terminal.
std::string harmless(std::string_view text);

/// Shows progress on standard error: in place on a terminal, and otherwise as a line at each tenth.
class Progress {
 public:
  void show(std::string_view task, int64_t done, int64_t total);
  /// A note on a line of its own.
  void interrupt(std::string_view line);

 private:
  std::string task_;
  int64_t shown_ = -1;
  bool line_is_open_ = false;
};

/// A template, a grammar or a list: UTF-8 without its byte-order mark, and otherwise as it is.
std::string read_source(const std::string& file);
/// A file's text as its author meant it: without a byte-order mark or the final line ending. "-" is standard input.
std::string read_document(const std::string& file);

/// The text that the arguments give, or else standard input's unless that is a terminal.
std::optional<std::string> read_text(const TextArguments& arguments);

}  // namespace inferrel::cli
