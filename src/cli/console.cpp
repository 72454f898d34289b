#include "cli/console.h"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/text_file.h"
#include "text/document.h"
#include "text/tokenizers/characters.h"

namespace inferrel::cli {

std::string read_standard_input() {
  std::string text;
  std::string block(1 << 16, '\0');
  while (const size_t count = std::fread(block.data(), 1, block.size(), stdin)) text.append(block, 0, count);
  return text;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write the output: {}; check where it goes", last_system_error());
  }
}

void note(std::string_view line) { fmt::print(stderr, "{}\n", line); }

void Progress::show(std::string_view task, int64_t done, int64_t total) {
  const bool in_place = errors_go_to_terminal();
  const int64_t percent = done == total ? 100 : 100 * done / std::max<int64_t>(total, 1);
  const int64_t mark = in_place ? percent : percent / 10;
  if (task == task_ && mark == shown_) return;
  task_ = task;
  shown_ = mark;
  line_is_open_ = in_place && done != total;
  fmt::print(stderr, "{}{}: {}%{}", in_place ? "\r" : "", task, percent, line_is_open_ ? "" : "\n");
}

void Progress::interrupt(std::string_view line) {
  if (std::exchange(line_is_open_, false)) {
    note("");
    shown_ = -1;
  }
  note(harmless(line));
}

std::string harmless(std::string_view text) {
  std::string result = tokenizers::valid_utf8(text);
  std::ranges::replace_if(result, [](unsigned char byte) { return byte < ' ' || byte == 127; }, ' ');
  return result;
}

std::string read_source(const std::string& file) { return checked_utf8(read_text_file(file), file); }

std::string read_document(const std::string& file) {
  if (file != "-") return as_document(read_text_file(file), file);
  return as_document(without_byte_order_mark(read_standard_input(), "standard input"), "standard input");
}

std::optional<std::string> read_text(const TextArguments& arguments) {
  if (!arguments.file.empty()) return read_document(arguments.file);
  if (arguments.text || input_is_terminal()) return arguments.text;
  return read_document("-");
}

}  // namespace inferrel::cli
