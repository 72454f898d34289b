#pragma once

#include "fuzzing.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace inferrel {

inline void use_tokenizer(const Checkpoint& checkpoint) {
  attempt([&] { ChatTemplate::of(checkpoint); });
  const Tokenizer tokenizer(checkpoint);
  constexpr std::string_view kText = "<s> Crème  brûlée's 1234\r\n東京 e\u0301 \xFF🦉[SEP] ab</s> ";
  std::vector<Token> tokens = tokenizer.encode(kText);
  for (const Token token : tokenizer.encode(MarkedText{std::string(kText), {{0, 9}}})) tokens.push_back(token);
  for (const Token token : tokenizer.encode_pair("", "a b").tokens) tokens.push_back(token);
  for (const Token token : tokens) expect(token >= 0 && token < tokenizer.size(), "tokens are in the vocabulary");
  tokenizer.decode(tokens);
}

}  // namespace inferrel
