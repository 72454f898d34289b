#pragma once

#include "engine/embedder.h"

namespace inferrel {

/// The verdict on a document or on a label.
struct Score {
  size_t index;
  float logit;
  float score;  ///< From 0 to 1, unless the model predicts a quantity.
};

/// How well each document answers the query, best first.
std::vector<Score> rerank(Embedder& embedder, std::string_view query, std::span<const std::string> documents);

// The two halves of `rerank`, for a caller that runs Embedder::score itself. Any thread may call them.
std::vector<TokenPair> rerank_inputs(const Model& model, std::string_view query,
                                     std::span<const std::string> documents);
Score relevance(size_t index, std::span<const float> logits);

/// By logit, since scores saturate. Ties keep their order.
void sort_best_first(std::vector<Score>& scores);

/// For each text, how well each label fits it, best first.
std::vector<std::vector<Score>> classify(Embedder& embedder, std::span<const std::string> texts);

std::string label_name(const Model& model, size_t index);

}  // namespace inferrel
