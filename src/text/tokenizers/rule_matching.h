#pragma once

#include "text/tokenizers/pipeline.h"
#include "text/tokenizers/split_rules.h"

namespace inferrel::tokenizers {

/// Texts on which any two split rules, and any two ways with spaces, case and accents, differ if they differ at all.
std::vector<std::string> telling_texts();

/// What a pipeline's normalizers and pre-tokenizers hand to its model.
std::vector<std::string> words_of(const Pipeline& pipeline, std::string_view text);

/// The rules that split the most of those texts as the pipeline does, however it spells its patterns.
std::vector<SplitRule> closest_rules(const Pipeline& pipeline);

/// The rule that a byte-level vocabulary was trained with, among those from before GGUF files named theirs. Training
/// makes no token that its rule would cut, so this is the finest that leaves the tokens whole. None if none does.
std::optional<SplitRule> rule_of_vocabulary(const Vocabulary& vocabulary);

}  // namespace inferrel::tokenizers
