#include "text/tokenizers/rule_matching.h"

#include <algorithm>

#include "text/tokenizers/characters.h"

namespace inferrel::tokenizers {
namespace {

Pipeline splitter(const SplitRule& rule) {
  Pipeline pipeline;
  for (const std::string& pattern : rule.patterns) pipeline.pre_tokenizers.push_back(split(Pattern(pattern)));
  return pipeline;
}

/// Whether the rule cuts no more tokens than were perhaps added by hand.
bool keeps_whole(const Pipeline& rule, const Vocabulary& vocabulary, const Pieces& pieces) {
  int spare = vocabulary.size() / 2000;
  for (Token token = 0; token < vocabulary.size() && spare >= 0; ++token) {
    const std::string_view text = pieces[token];
    if (vocabulary.kind(token) != TokenKind::normal || text.empty() || valid_utf8(text) != text) continue;
    if (words_of(rule, text).size() > 1) --spare;
  }
  return spare >= 0;
}

}  // namespace

std::vector<std::string> telling_texts() {
  return {"Hello world, this is a test.",
          " leading and trailing ",
          "two  three   five     spaces",
          "it's IT'S we'll THEY'RE don't 'd",
          "camelCaseName HTTPServer snake_case",
          "1 12 123 1234 12345 1234567 a1b22 x 7  8",
          "3.14 1,000,000 9th $5.99 ٣٤٥٦ x² Ⅷ",
          "a.b (c) [d] {e} x=y+1; ~f |g ^h `i` <j>",
          "wait... what?!! -- a/b/\n/c //\n",
          "one\ntwo\n\nthree \n four\r\n\tfive\n\n\n",
          "end.\n\nnext;\r\n    indented\n        more",
          "Crème brûlée Straße ÀÉÎ ¿qué?",
          "e\u0301 a\u0323\u0307 \u212b",
          "ﬁ ＡＢＣ１２ ｶﾞ ½ ™",
          "Привет МИР αβγ مرحبا، שלום",
          "नमस्ते। বাংলা สวัสดีabc",
          "東京の天気abc中文，测试。カタカナー 한국어x ㄅㄆ",
          "🦉 😀😀 — … “so” €5\u00a0a\u3000b",
          "<sentinel:12>IMGIMGABZ",
          std::string(37, ' ') + "x"};
}

std::vector<std::string> words_of(const Pipeline& pipeline, std::string_view text) {
  std::vector<std::string> words;
  const std::function<void(size_t, Word)> pass = [&](size_t stage, Word word) {
    if (stage == pipeline.pre_tokenizers.size()) return words.push_back(std::string(word.text));
    pipeline.pre_tokenizers[stage](word, [&](Word part) { pass(stage + 1, part); });
  };
  if (const std::string normalized = pipeline.normalize(text); !normalized.empty()) pass(0, {normalized, true});
  return words;
}

std::vector<SplitRule> closest_rules(const Pipeline& pipeline) {
  const std::vector<std::string> texts = telling_texts();
  std::vector<SplitRule> closest;
  int64_t most = 0;
  for (SplitRule& rule : split_rules()) {
    if (rule.alphabet != Alphabet::bytes) continue;
    Pipeline candidate = splitter(rule);
    if (rule.nfc) candidate.normalizers.push_back(unicode_form(UnicodeForm::nfc));
    candidate.pre_tokenizers.push_back(spell_bytes());
    const int64_t agreed = std::ranges::count_if(
        texts, [&](const std::string& text) { return words_of(candidate, text) == words_of(pipeline, text); });
    if (agreed > most) closest.clear();
    most = std::max(most, agreed);
    if (agreed == most && (most > 0 || closest.empty())) closest.push_back(std::move(rule));
  }
  return closest;
}

std::optional<SplitRule> rule_of_vocabulary(const Vocabulary& vocabulary) {
  // A small vocabulary would pass for want of evidence.
  constexpr int kFewestTokens = 10'000;
  if (vocabulary.size() < kFewestTokens) return {};
  const Pieces pieces(vocabulary, {decode_byte_letters()});
  // Three pairs split alike, and differ in NFC or BOS. One of each belongs to a single, well-known vocabulary.
  const char* any_digits = vocabulary.find("<|padding|>") ? "mpt" : "gpt-2";
  const char* one_digit = vocabulary.find("<|im_start|>") == 151644 ? "qwen2" : "stablelm2";
  const char* three_digits = vocabulary.find("<|begin_of_text|>") ? "llama-bpe" : "dbrx";
  // The finer first.
  for (const char* name :
       {"deepseek-coder", "deepseek-llm", "starcoder", "falcon", any_digits, one_digit, three_digits, "bloom"}) {
    SplitRule rule = find_split_rule(name);
    if (keeps_whole(splitter(rule), vocabulary, pieces)) return rule;
  }
  return {};
}

}  // namespace inferrel::tokenizers
