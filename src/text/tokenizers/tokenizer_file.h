#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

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

/// Reads a tokenizer.json as a stream. The model's vocabulary and merges, which are nearly all of the file and would be
/// large and slow as JSON values, go straight to their places, and are left empty in the result.
nlohmann::json read_tokenizer_file(const std::filesystem::path& path, Vocabulary& vocabulary, MergeList& merges);

}  // namespace inferrel::tokenizers
