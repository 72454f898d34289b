#pragma once

// BERT as a part of other models.

#include "architectures/core/encoder.h"

namespace inferrel {

/// The last layer, for vectors that stand where the tokens' would.
Value bert_on_vectors(const Scope& model, Value vectors);
inline Value bert(const Scope& model, Value tokens) { return bert_on_vectors(model, token_embedding(model, tokens)); }

void map_bert(FolderView& folder);
void map_roberta(FolderView& folder);

/// For an encoder that comes without its settings: reads its sizes off its tensors, and takes heads of 64 values.
void assume_bert_sizes(FolderView& folder);

/// Maps the tensors under "text" as a tower of that name, which is XLM-R and has its tokenizer.
void map_xlm_roberta_tower(FolderView& folder);

}  // namespace inferrel
