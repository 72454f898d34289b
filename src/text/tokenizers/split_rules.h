#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inferrel::tokenizers {

/// What a BPE model's tokenizer.json says and its GGUF file only names, in `tokenizer.ggml.pre`.
struct SplitRule {
  std::string_view names;             ///< Between spaces.
  std::vector<std::string> patterns;  ///< Each cuts the words of the one before.
  bool nfc = false;
  bool whole_words = false;  ///< A word that is a token skips the merges.
  bool adds_bos = false;     ///< Unless the file says otherwise.
  bool byte_level = true;    ///< Otherwise merges work on characters, with a mark for a space.
};

std::vector<SplitRule> split_rules();

/// Fails on an unknown name.
SplitRule find_split_rule(std::string_view name);

}  // namespace inferrel::tokenizers
