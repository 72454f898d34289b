#include "text/jinja/errors.h"

#include <string>

#include "text/jinja/unicode.h"

namespace inferrel::jinja {
namespace {

constexpr size_t kMaxCauseBytes = 500;

std::string one_line(std::string_view cause) {
  std::string line;
  size_t at = 0;
  while (at < cause.size() && line.size() < kMaxCauseBytes) {
    const Character character = character_at(cause, at);
    line += is_printable(character.code_point) ? cause.substr(at, character.size) : " ";
    at += character.size;
  }
  line.erase(line.find_last_not_of(". ") + 1);
  return at < cause.size() ? line + "..." : line;
}

}  // namespace

Refusal::Refusal(std::string_view reason)
    : Error(str("the chat template refuses this conversation: {}; change the messages", one_line(reason))) {}

void fail_on_syntax(int line, std::string_view cause) {
  fail("line {} of the chat template is not valid: {}; correct it or use another template", line, one_line(cause));
}

void fail_on_rendering(int line, std::string_view cause) {
  fail("line {} of the chat template failed: {}; check the messages or use another template", line, one_line(cause));
}

}  // namespace inferrel::jinja
