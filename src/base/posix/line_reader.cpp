#include "base/line_reader.h"

#include <histedit.h>

#include <atomic>
#include <clocale>
#include <csignal>

namespace inferrel {
namespace {

std::atomic<bool> interrupt_seen;
const char* current_prompt = "";

void handle_interrupt(void (*handler)(int), int flags) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = flags;
  sigaction(SIGINT, &action, nullptr);
}

void on_interrupt(int /*signal*/) { interrupt_seen = true; }

const char* prompt_for(EditLine* /*editor*/) { return current_prompt; }

EditLine* make_editor() {
  // libedit decodes typed characters by the locale, and drops all but ASCII in the default one.
#ifdef __APPLE__
  std::setlocale(LC_CTYPE, "UTF-8");
#else
  std::setlocale(LC_CTYPE, "C.UTF-8");
#endif
  return el_init("inferrel", stdin, stderr, stderr);
}

}  // namespace

struct LineReader::State {
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor{make_editor(), el_end};
  std::unique_ptr<History, void (*)(History*)> entries{history_init(), history_end};
};

LineReader::LineReader() : state_(std::make_unique<State>()) {
  constexpr int kRememberedLines = 1000;
  HistEvent event;
  history(state_->entries.get(), &event, H_SETSIZE, kRememberedLines);
  el_set(state_->editor.get(), EL_EDITOR, "emacs");
  el_set(state_->editor.get(), EL_HIST, history, state_->entries.get());
  el_set(state_->editor.get(), EL_PROMPT, prompt_for);
}

LineReader::~LineReader() { handle_interrupt(SIG_DFL, 0); }

std::optional<std::string> LineReader::read(const char* prompt) {
  handle_interrupt(on_interrupt, 0);  // so that it ends the wait for a key
  interrupt_seen = false;
  current_prompt = prompt;
  int length = 0;
  const char* const typed = el_gets(state_->editor.get(), &length);
  handle_interrupt(on_interrupt, SA_RESTART);  // so that it cannot fail a write of the answer
  if (!typed) return std::nullopt;
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  return line;
}

void LineReader::remember(const std::string& entry) {
  HistEvent event;
  history(state_->entries.get(), &event, H_ENTER, entry.c_str());
}

bool LineReader::interrupted() { return interrupt_seen; }

}  // namespace inferrel
