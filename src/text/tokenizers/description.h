#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loading/checkpoint.h"
#include "text/tokenizers/models.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// A list of merge rules that owns their text.
class MergeList {
 public:
  void add(MergeRule rule);
  std::vector<MergeRule> rules() const;

 private:
  std::string text_;
  std::vector<size_t> ends_;  ///< Of each left and right part in turn.
};

/// How an added token is found in a text. Converted files store these numbers.
enum Matching : unsigned {
  kStripsLeft = 1,
  kStripsRight = 2,
  kWholeWord = 4,
  kNormalized = 8,  ///< In the normalized text, by its normalized spelling.
  kVerbatim = 16,   ///< In the normalized text, by its own spelling.
};

/// An added token as a file lists it.
struct ListedToken {
  std::string content;
  std::optional<int64_t> id{};  ///< Counts only if the vocabulary lacks the content. None is the next that is free.
  bool special = false;
  unsigned matching = 0;
};

/// All that a folder says of its tokenizer, whichever files say it. It is data, so a GGUF file can carry it whole.
struct Description {
  Vocabulary vocabulary;
  MergeList merges;
  std::map<Token, unsigned> added;  ///< With the Matching of each.
  /// By GGUF's names: "bos", "eos", "unknown", "padding", "seperator", "cls", "mask".
  std::map<std::string, Token> roles;
  /// A tokenizer.json without what the other members hold. It may name the models that only older files have.
  std::string stages;
  std::string algorithm;      ///< The type of its model.
  std::string character_map;  ///< Of its Precompiled normalizer.

  Token add(const ListedToken& listed);
  std::optional<Token> role(const std::string& name) const;
};

/// None if the folder has no file that holds a vocabulary.
std::optional<Description> describe_folder(const Checkpoint& checkpoint);

}  // namespace inferrel::tokenizers
