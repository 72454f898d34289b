#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inferrel::tokenizers {

/// What merges work on.
enum class Alphabet {
  bytes,   ///< Each spelled as a letter.
  marked,  ///< Characters, with a mark for a space.
  plain,   ///< The characters of the words between white space.
};

/// What a BPE model's tokenizer.json says and its GGUF file only names, in `tokenizer.ggml.pre`.
struct SplitRule {
  std::string_view names;             ///< Between spaces. Conversion writes the first.
  std::vector<std::string> patterns;  ///< Each cuts the words of the one before.
  bool nfc = false;
  bool whole_words = false;  ///< A word that is a token skips the merges.
  bool adds_bos = false;     ///< Unless the file says otherwise.
  Alphabet alphabet = Alphabet::bytes;

  std::string_view name() const { return names.substr(0, names.find(' ')); }
};

std::vector<SplitRule> split_rules();

/// Fails on an unknown name.
SplitRule find_split_rule(std::string_view name);

}  // namespace inferrel::tokenizers
