#include "cli/line_editor.h"

#include <histedit.h>

#include <atomic>
#include <clocale>
#include <csignal>

#include "cli/console.h"

namespace inferrel::cli {
namespace {

std::atomic<bool> interrupt_seen;

void handle_interrupt(void (*handler)(int), int flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(SIGINT, &action, nullptr);
}

void on_interrupt(int /*signal*/) { interrupt_seen = true; }

const char* first_prompt(EditLine* /*editor*/) { return "> "; }
const char* further_prompt(EditLine* /*editor*/) { return "  "; }

EditLine* make_editor() {
  // libedit decodes typed characters by the locale, and drops all but ASCII in the default one.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  // The prompt is no part of the result, so it goes to standard error.
  return el_init("inferrel", stdin, stderr, stderr);
}

}  // namespace

LineEditor::LineEditor() : editor_(make_editor(), el_end), history_(history_init(), history_end) {
  constexpr int kRememberedLines = 1000;
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kRememberedLines);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_HIST, history, history_.get());
}

LineEditor::~LineEditor() { handle_interrupt(SIG_DFL, 0); }

std::optional<std::string> LineEditor::read() {
  handle_interrupt(on_interrupt, 0);  // so that it ends the wait for a key
  for (std::string message;;) {
    interrupt_seen = false;
    el_set(editor_.get(), EL_PROMPT, message.empty() ? first_prompt : further_prompt);
    int length = 0;
    const char* line = el_gets(editor_.get(), &length);
    if (!line) {
      note("");
      if (!interrupt_seen) return std::nullopt;
      message.clear();
      continue;
    }
    message += line;
    if (message.ends_with('\n')) message.pop_back();
    if (message.ends_with('\\')) {
      message.back() = '\n';
    } else if (!message.empty()) {
      HistEvent event;
      history(history_.get(), &event, H_ENTER, message.c_str());
      handle_interrupt(on_interrupt, SA_RESTART);  // so that it cannot fail a write of the answer
      return message;
    }
  }
}

bool LineEditor::interrupted() { return interrupt_seen; }

}  // namespace inferrel::cli
