#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

// Constant factors that a model's settings state. `usual` stands in for a setting that is absent or 0.

/// Times `embedding_scale`.
Value scaled_embedding(const Scope& model, Value x, double usual = 1);

/// A branch's output times `residual_scale`, before it is added to the stream.
Value scaled_branch(const Scope& layer, Value x, double usual = 1);

/// `logit_scale`, by which some architectures multiply their logits and others divide them.
double logit_scale(const Scope& model, double usual = 1);

/// cap * tanh(logits / cap), where the cap is `final_logit_softcapping`. Without one, the logits as they are.
Value soft_capped(const Scope& model, Value logits, double usual = 0);

}  // namespace inferrel
