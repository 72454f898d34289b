#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inferrel::jinja {

struct Lexeme {
  enum class Kind {
    text,
    print_begin,
    print_end,
    block_begin,
    block_end,
    name,
    string,  ///< Without its quotes, and with its escapes resolved.
    integer,
    real,
    symbol,
    end,
  };

  Kind kind;
  std::string text;
  int line;
};

/// Splits a template, dropping comments and the white space that `-`, `trim_blocks` and `lstrip_blocks` remove. The
/// last lexeme is `end`.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace inferrel::jinja
