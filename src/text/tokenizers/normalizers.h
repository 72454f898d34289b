#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "text/tokenizers/pattern.h"

namespace inferrel::tokenizers {

/// Rewrites a text before it is split. Takes and gives valid UTF-8.
using Normalizer = std::function<std::string(std::string_view)>;

enum class UnicodeForm { nfc, nfd, nfkc, nfkd };

Normalizer unicode_form(UnicodeForm form);
Normalizer lowercase();
/// Removes combining marks.
Normalizer strip_accents();
Normalizer strip_spaces(bool left, bool right);
/// Leaves an empty text empty.
Normalizer prepend(std::string prefix);
Normalizer replace(Pattern pattern, std::string content);

struct BertNormalization {
  bool clean = true;  ///< Remove control characters, and make all white space a plain space.
  bool space_ideographs = true;
  bool lowercase = true;
  bool strip_accents = true;
};

Normalizer bert_normalizer(BertNormalization options);

/// Applies the rules of a SentencePiece model, given as its precompiled character map.
Normalizer character_map(std::string_view precompiled);

}  // namespace inferrel::tokenizers
