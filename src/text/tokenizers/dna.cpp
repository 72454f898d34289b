#include "text/tokenizers/dna.h"

#include <algorithm>
#include <utility>

namespace inferrel::tokenizers {
namespace {

constexpr std::string_view kOpen = "<dna>";
constexpr std::string_view kClose = "</dna>";
constexpr size_t kBases = 6;
/// Ends the spelling of a run, which ordinary text could spell too.
constexpr const char* kRunMark = "\uE000";

/// The last run is filled up with adenine.
void add_runs(const Vocabulary& vocabulary, std::string_view bases, Token unknown, std::vector<Token>& tokens) {
  for (size_t first = 0; first < bases.size(); first += kBases) {
    std::string run(bases.substr(first, kBases));
    for (char& base : run) base = base >= 'a' && base <= 'z' ? static_cast<char>(base - 'a' + 'A') : base;
    run.resize(kBases, 'A');
    tokens.push_back(vocabulary.find(run + kRunMark).value_or(unknown));
  }
}

}  // namespace

void add_dna_runs(Pipeline& pipeline) {
  const Vocabulary& vocabulary = *pipeline.vocabulary;
  const auto open = vocabulary.find(kOpen);
  const auto close = vocabulary.find(kClose);
  const auto unknown = vocabulary.find("<oov>");
  if (!open || !close || !unknown) return;

  const auto plain = std::make_shared<Pipeline>();
  plain->pre_tokenizers = std::exchange(pipeline.pre_tokenizers, {});
  plain->model = std::move(pipeline.model);
  pipeline.model = [&vocabulary, plain, open = *open, close = *close, unknown = *unknown](std::string_view text,
                                                                                          std::vector<Token>& tokens) {
    const auto take_until = [&](std::string_view tag) {
      const std::string_view taken = text.substr(0, text.find(tag));
      const bool found = taken.size() < text.size();
      text.remove_prefix(taken.size() + (found ? tag.size() : 0));
      return std::pair(taken, found);
    };
    while (!text.empty()) {
      const auto [words, opened] = take_until(kOpen);
      std::ranges::copy(plain->encode(words, {}, false), std::back_inserter(tokens));
      if (opened) tokens.push_back(open);
      const auto [bases, closed] = take_until(kClose);
      add_runs(vocabulary, bases, unknown, tokens);
      if (closed) tokens.push_back(close);
    }
  };
  pipeline.decoders.insert(pipeline.decoders.begin(), [](std::string& piece, TokenKind) {
    if (piece.size() == kBases + 3 && piece.ends_with(kRunMark)) piece.resize(kBases);
  });
}

}  // namespace inferrel::tokenizers
