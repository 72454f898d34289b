#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "text/tokenizers/description.h"

namespace inferrel::tokenizers {

/// The small files beside a tokenizer's vocabulary: tokenizer_config.json, special_tokens_map.json, added_tokens.json
/// and config.json.
struct FolderSettings {
  explicit FolderSettings(const Checkpoint& checkpoint);

  /// The tokenizer's class, or else the model's type, as in "xlmroberta" for XLMRobertaTokenizerFast or xlm-roberta.
  std::string family;
  bool names_class = false;
  Metadata options;  ///< The flags and integers of tokenizer_config.json.
  /// The token for each of Description::roles that the files speak of. None where they say that there is none.
  std::map<std::string, std::optional<ListedToken>> named;
  /// config.json's "bos" and "eos". The oldest folders leave these to a Python class, whose defaults it repeats.
  std::map<std::string, int64_t> model_ids;
  std::vector<ListedToken> added;
  std::vector<std::string> further_special;

  /// Fills the roles that are still open, with tokens that the vocabulary has.
  void assign_roles(Description& description) const;
};

}  // namespace inferrel::tokenizers
