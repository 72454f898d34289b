#pragma once

#include "loading/metadata.h"
#include "text/tokenizer.h"

namespace inferrel {

/// Code to complete between a prefix and a suffix.
struct Infill {
  struct File {
    std::string name;
    std::string text;
  };

  std::string prefix;
  std::string suffix;
  std::vector<File> other_files{};
};

/// The tokens with which a model was trained to fill in the middle of a file.
class InfillTokens {
 public:
  /// None if the model has no such tokens.
  static std::optional<InfillTokens> of(const Metadata& metadata, const Tokenizer& tokenizer);

  /// The text of a special token in the code stays text.
  std::vector<Token> prompt(const Infill& infill, const Tokenizer& tokenizer) const;
  /// Those that show that the model has gone on to another file.
  const std::vector<Token>& end_tokens() const { return end_tokens_; }

 private:
  Token prefix_ = 0;
  Token suffix_ = 0;
  Token middle_ = 0;
  std::optional<Token> repository_;
  std::optional<Token> file_;
  std::vector<Token> end_tokens_;
};

}  // namespace inferrel
