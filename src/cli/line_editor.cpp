#include "cli/line_editor.h"

#include "cli/console.h"

namespace inferrel::cli {

std::optional<std::string> LineEditor::read() {
  for (std::string message;;) {
    const std::optional<std::string> line = reader_.read(message.empty() ? "> " : "  ");
    if (!line) {
      note("");
      if (!interrupted()) return std::nullopt;
      message.clear();
      continue;
    }
    message += *line;
    if (message.ends_with('\\')) {
      message.back() = '\n';
    } else if (!message.empty()) {
      reader_.remember(message);
      return message;
    }
  }
}

}  // namespace inferrel::cli
