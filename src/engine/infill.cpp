#include "engine/infill.h"

#include "base/error.h"

namespace inferrel {

std::optional<InfillTokens> InfillTokens::of(const Metadata& metadata, const Tokenizer& tokenizer) {
  // A GGUF file may name the token, and otherwise its spelling tells.
  const auto find = [&](std::string_view role, std::initializer_list<std::string_view> spellings) {
    const int64_t named = metadata.integer(str("tokenizer.ggml.fim_{}_token_id", role), -1);
    std::optional<Token> token;
    if (named >= 0 && named < tokenizer.size()) token = static_cast<Token>(named);
    for (const std::string_view spelling : spellings) {
      if (!token) token = tokenizer.find(spelling);
    }
    return token;
  };
  const auto prefix =
      find("pre", {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "▁<PRE>", "<|code_prefix|>"});
  const auto suffix =
      find("suf", {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "▁<SUF>", "<|code_suffix|>"});
  const auto middle =
      find("mid", {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "▁<MID>", "<|code_middle|>"});
  if (!prefix || !suffix || !middle) return std::nullopt;

  InfillTokens tokens;
  tokens.prefix_ = *prefix;
  tokens.suffix_ = *suffix;
  tokens.middle_ = *middle;
  tokens.repository_ = find("rep", {"<|repo_name|>", "<repo_name>", "<reponame>"});
  tokens.file_ = find("sep", {"<|file_sep|>", "<file_sep>", "<|file_separator|>"});
  const auto padding = find("pad", {"<|fim_pad|>", "<fim_pad>", "<fim-pad>"});
  for (const auto& token : {prefix, tokens.repository_, tokens.file_, padding, tokenizer.find("▁<EOT>")}) {
    if (token) tokens.end_tokens_.push_back(*token);
  }
  return tokens;
}

std::vector<Token> InfillTokens::prompt(const Infill& infill, const Tokenizer& tokenizer) const {
  std::vector<Token> tokens = tokenizer.encode("");
  std::erase_if(tokens, [&](Token token) { return token != tokenizer.bos(); });
  tokens.resize(std::min<size_t>(tokens.size(), 1));
  const auto add = [&](std::optional<Token> marker, const std::string& text) {
    if (marker) tokens.push_back(*marker);
    const std::vector<Token> own = tokenizer.encode(MarkedText{text, {{0, text.size()}}}, {.add_special = false});
    tokens.insert(tokens.end(), own.begin(), own.end());
  };
  if (!infill.other_files.empty()) {
    if (repository_) add(repository_, "project\n");
    for (const Infill::File& file : infill.other_files) {
      add(file_, file_ ? file.name + "\n" + file.text : file.text + "\n\n");
    }
    if (file_) add(file_, "file\n");
  }
  add(prefix_, infill.prefix);
  add(suffix_, infill.suffix);
  tokens.push_back(middle_);
  return tokens;
}

}  // namespace inferrel
