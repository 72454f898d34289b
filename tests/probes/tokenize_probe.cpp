// Usage: tokenize_probe MODEL [--plain] [--no-special] < texts
//
// Each input line is a text in hexadecimal, then the offsets of its literal ranges. The first output line describes
// the tokenizer, and each further one holds a text's tokens. All are JSON.

#include <ctime>
#include <iostream>
#include <span>
#include <sstream>
#include <string>

#include "base/error.h"
#include "loading/model_loader.h"
#include "text/tokenizer.h"

namespace inferrel {
namespace {

/// Processor time, which other work on the machine does not inflate.
double seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

MarkedText parse_line(const std::string& line) {
  MarkedText text;
  const size_t digits = std::min(line.find(' '), line.size());
  text.text.resize(digits / 2);
  const auto value = [](char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; };
  const char* digit = line.data();
  for (char& byte : std::span(text.text.data(), text.text.size())) {
    byte = static_cast<char>(value(digit[0]) << 4 | value(digit[1]));
    digit += 2;
  }
  std::istringstream offsets(line.substr(digits));
  for (MarkedText::Range range{}; offsets >> range.begin >> range.end;) text.literal.push_back(range);
  return text;
}

std::string to_hex(std::string_view bytes) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string hex(2 * bytes.size(), '0');
  char* digit = hex.data();
  for (const unsigned char byte : bytes) {
    *digit++ = kDigits[byte >> 4];
    *digit++ = kDigits[byte & 15];
  }
  return hex;
}

std::string to_json(std::span<const Token> tokens) {
  std::ostringstream list;
  for (size_t index = 0; index < tokens.size(); ++index) list << (index > 0 ? "," : "") << tokens[index];
  return str("[{}]", list.str());
}

std::string to_json(std::optional<Token> token) { return token ? std::to_string(*token) : "null"; }

void run(std::span<char*> arguments) {
  if (arguments.size() < 2) fail("no model was named; give its path");
  EncodeOptions options;
  for (const std::string_view flag : arguments.subspan(2)) {
    if (flag == "--plain") options.parse_special = false;
    if (flag == "--no-special") options.add_special = false;
  }
  const Checkpoint checkpoint = open_checkpoint(arguments[1]);
  const double opened = seconds();
  const Tokenizer tokenizer(checkpoint);
  std::cout << str(R"({{"seconds":{},"size":{},"bos":{},"eos":{},"ends":{}}})", seconds() - opened, tokenizer.size(),
                   to_json(tokenizer.bos()), to_json(tokenizer.eos()), to_json(tokenizer.end_tokens()))
            << '\n';
  for (std::string line; std::getline(std::cin, line);) {
    const MarkedText text = parse_line(line);
    const double start = seconds();
    const std::vector<Token> tokens = tokenizer.encode(text, options);
    const double taken = seconds() - start;
    std::cout << str(R"({{"seconds":{},"ids":{},"decoded":"{}"}})", taken, to_json(tokens),
                     to_hex(tokenizer.decode(tokens)))
              << '\n';
  }
}

}  // namespace
}  // namespace inferrel

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  try {
    inferrel::run({argv, static_cast<size_t>(argc)});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
