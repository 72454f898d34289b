#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "text/tokenizers/vocabulary.h"

namespace inferrel::tokenizers {

/// What tokenizing needs of a SentencePiece file, such as tokenizer.model. The defaults are the format's.
struct SentencePieceModel {
  struct Piece {
    std::string spelling;
    float score = 0;
    TokenType type = TokenType::normal;
  };

  std::vector<Piece> pieces;
  bool is_bpe = false;  ///< Or else Unigram.
  bool byte_fallback = false;
  std::map<std::string, int32_t> roles = {{"unknown", 0}, {"bos", 1}, {"eos", 2}, {"padding", -1}};
  std::string character_map;
  bool adds_leading_space = true;
  bool removes_extra_spaces = true;
};

SentencePieceModel read_sentencepiece_model(const std::filesystem::path& path);

}  // namespace inferrel::tokenizers
