#include "text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizers/description.h"
#include "text/tokenizers/pipeline.h"

namespace inferrel {
namespace {

tokenizers::Pipeline read_pipeline(const Checkpoint& checkpoint) {
  if (checkpoint.metadata.contains("tokenizer.ggml.model")) return tokenizers::read_gguf_pipeline(checkpoint.metadata);
  if (checkpoint.folder.empty() && !checkpoint.outside_tokenizer) {
    fail("{} has no tokenizer (no tokenizer.ggml.model); get a copy that has one", checkpoint.path.string());
  }
  const std::optional<tokenizers::Description> description = tokenizers::describe_folder(checkpoint);
  if (!description) {
    fail("{} has no tokenizer.json; add it, as AutoTokenizer's save_pretrained does", checkpoint.folder.string());
  }
  return tokenizers::build_pipeline(*description);
}

}  // namespace

struct Tokenizer::Impl {
  explicit Impl(tokenizers::Pipeline stages) : pipeline(std::move(stages)), pieces(vocabulary, pipeline.decoders) {}

  std::vector<Token> encode(std::string_view text, std::span<const MarkedText::Range> literal,
                            EncodeOptions options) const {
    std::vector<Token> tokens = pipeline.encode(text, literal, options.parse_special);
    if (!options.add_special) return tokens;
    const std::vector<Token>& before = pipeline.before_text;
    const bool present = std::ranges::mismatch(before, tokens).in1 == before.end();
    if (!present) tokens.insert(tokens.begin(), before.begin(), before.end());
    tokens.insert(tokens.end(), pipeline.after_text.begin(), pipeline.after_text.end());
    return tokens;
  }

  tokenizers::Pipeline pipeline;
  const tokenizers::Vocabulary& vocabulary = *pipeline.vocabulary;
  tokenizers::Pieces pieces;
};

Tokenizer::Tokenizer(const Checkpoint& checkpoint) : impl_(std::make_unique<Impl>(read_pipeline(checkpoint))) {}

Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  return impl_->encode(text, {}, options);
}

std::vector<Token> Tokenizer::encode(const MarkedText& text, EncodeOptions options) const {
  return impl_->encode(text.text, text.literal, options);
}

TokenPair Tokenizer::encode_pair(std::string_view first, std::string_view second) const {
  using tokenizers::PairPart;
  TokenPair pair;
  for (const auto [token, of_second_type] : impl_->pipeline.pair) {
    if (of_second_type && pair.second_type == 0) pair.second_type = std::ssize(pair.tokens);
    if (token == PairPart::kFirstText || token == PairPart::kSecondText) {
      const std::vector<Token> own = impl_->pipeline.encode(token == PairPart::kFirstText ? first : second, {}, false);
      pair.tokens.insert(pair.tokens.end(), own.begin(), own.end());
    } else {
      pair.tokens.push_back(token);
    }
  }
  return pair;
}

std::string_view Tokenizer::piece(Token token, bool at_start) const {
  if (!impl_->vocabulary.contains(token)) return {};
  std::string_view bytes = impl_->pieces[token];
  if (at_start && impl_->pipeline.adds_leading_space && bytes.starts_with(' ')) bytes.remove_prefix(1);
  return bytes;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  bool at_start = true;
  for (const Token token : tokens) {
    text += piece(token, at_start);
    at_start = at_start && piece(token).empty();
  }
  return text;
}

std::string_view Tokenizer::spelling(Token token) const {
  return impl_->vocabulary.contains(token) ? impl_->vocabulary.spelling(token) : std::string_view();
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const { return impl_->vocabulary.find(spelling); }

int Tokenizer::size() const { return impl_->vocabulary.size(); }

std::optional<Token> Tokenizer::bos() const { return impl_->pipeline.bos; }

std::optional<Token> Tokenizer::eos() const { return impl_->pipeline.eos; }

std::span<const Token> Tokenizer::end_tokens() const { return impl_->pipeline.end_tokens; }

}  // namespace inferrel
