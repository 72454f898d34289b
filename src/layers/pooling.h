#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// GGUF's `pooling_type` for a model that scores texts and does not embed them.
inline constexpr int64_t kPoolingForScores = 4;

/// Whether the model's settings, or the user, chose how to pool vectors.
bool chooses_pooling(const Scope& model);

/// One vector for each sequence, pooled as the settings say, and then through the model's dense layers.
Value pooled(const Scope& model, Value x, Pooling usual = Pooling::mean);

/// Whether the model has a head that scores texts, or claims to.
bool has_classifier(const Scope& model);

/// A logit for each label, from `cls.output`.
Value label_logits(const Scope& model, Value x);

}  // namespace inferrel
