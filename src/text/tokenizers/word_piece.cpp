#include <algorithm>
#include <utility>

#include "text/tokenizers/models.h"

namespace inferrel::tokenizers {

WordModel word_piece(const Vocabulary& vocabulary, WordPieceOptions options) {
  size_t longest_token = 0;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    longest_token = std::max(longest_token, vocabulary.spelling(token).size());
  }

  return [&vocabulary, options = std::move(options), longest_token](std::string_view word, std::vector<Token>& tokens) {
    const auto characters = std::ranges::count_if(word, [](char byte) { return (byte & 0xC0) != 0x80; });
    if (characters > options.longest_word) return tokens.push_back(options.unknown);
    if (const std::optional<Token> whole = vocabulary.find_text(word)) return tokens.push_back(*whole);

    const size_t word_start = tokens.size();
    std::string candidate;
    for (std::string_view prefix; !word.empty(); prefix = options.continuation) {
      candidate.assign(prefix).append(word.substr(0, longest_token));
      std::optional<Token> token;
      for (; candidate.size() > prefix.size(); candidate.resize(candidate.size() - 1)) {
        token = vocabulary.find_text(candidate);
        if (token) break;
      }
      if (!token) {
        tokens.resize(word_start);
        return tokens.push_back(options.unknown);
      }
      tokens.push_back(*token);
      word.remove_prefix(candidate.size() - prefix.size());
    }
  };
}

}  // namespace inferrel::tokenizers
