// An input is a byte that chooses a JSON Schema, a regular expression or GBNF, and then its text.

#include "json_mutator.h"
#include "text/chat/reply_grammar.h"

void inferrel::fuzz(std::string_view input) {
  if (input.empty()) return;
  using enum AnswerForm::Kind;
  const chat::ReplyShape shape{.form = {input[0] == 's'   ? json_schema
                                        : input[0] == 'r' ? regex
                                                          : gbnf,
                                        std::string(input.substr(1))}};
  std::optional<grammar::Matcher> matcher = chat::reply_matcher(shape, grammar::Compiler());
  if (!matcher) return;
  for (const char byte : std::string_view(R"({["a":1,"é"}]b)")) matcher->advance({&byte, 1});
}
