#pragma once

// Changing bytes at random nearly always breaks JSON, so most changes here swap, add or drop a whole value.

#include <array>

#include "fuzzing.h"

namespace inferrel {

class JsonMutator {
 public:
  JsonMutator(std::string text, unsigned seed) : text_(std::move(text)), random_(seed) {}

  std::string mutated() && {
    const std::string_view old = some_value();
    const size_t at = old.data() - text_.data();
    switch (random_() % 6) {
      case 0: return text_.insert(at + old.size(), str(",{}:{}", some_word(), new_value()));
      case 1: return text_.insert(at + old.size(), "," + new_value());
      case 2: return text_.replace(at, old.size(), str("[{0},{0}]", old));
      case 3: return text_.replace(at, old.size(), std::string(some_value()));
      default: return text_.replace(at, old.size(), new_value());
    }
  }

 private:
  std::string_view some_value() {
    size_t begin = text_.find_first_of(":[", random_() % (text_.size() + 1));
    begin = begin == std::string::npos ? text_.size() : begin + 1;
    size_t end = begin;
    bool in_string = false;
    for (int depth = 0; end < text_.size(); ++end) {
      const char byte = text_[end];
      if (byte == '"') in_string = !in_string;
      if (byte == '\\') ++end;
      if (in_string) continue;
      depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
      if (depth < 0 || (depth == 0 && byte == ',')) break;
    }
    return std::string_view(text_).substr(begin, end - begin);
  }

  /// A line of libFuzzer's dictionary, which is a JSON string too.
  const std::string& some_word() {
    static const std::vector<std::string> kWords = [] {
      std::vector<std::string> words{R"("")"};
      std::ifstream file(setting("INFERREL_FUZZ_WORDS"));
      for (std::string line; std::getline(file, line);) words.push_back(line);
      return words;
    }();
    return kWords[random_() % kWords.size()];
  }

  std::string new_value() {
    constexpr std::array kValues{"null",
                                 "true",
                                 "false",
                                 "0",
                                 "1",
                                 "2",
                                 "-1",
                                 "0.5",
                                 "1e300",
                                 "-1e300",
                                 "1e-300",
                                 "70000",
                                 "2147483648",
                                 "9223372036854775807",
                                 "-9223372036854775808",
                                 "18446744073709551615",
                                 R"("")",
                                 R"("\u0000é")",
                                 "[]",
                                 "{}",
                                 "[[]]",
                                 "[0]"};
    if (random_() % 4 == 0) return some_word();
    if (random_() % 8 == 0) return str("{{{}:{}}}", some_word(), new_value());
    return kValues[random_() % kValues.size()];
  }

  std::string text_;
  std::minstd_rand random_;
};

}  // namespace inferrel

// NOLINTBEGIN(readability-identifier-naming, misc-definitions-in-headers)
extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t room, unsigned seed) {
  if (seed % 3 == 0) return LLVMFuzzerMutate(bytes, size, room);
  char* text = reinterpret_cast<char*>(bytes);
  return inferrel::JsonMutator({text, size}, seed).mutated().copy(text, room);
}
// NOLINTEND(readability-identifier-naming, misc-definitions-in-headers)
