#pragma once

#include "engine/context.h"

namespace inferrel {

struct Perplexity {
  double value;
  double standard_error;
  int64_t scored_tokens;
};

/// Scores every token of a text but the first, once. A text longer than the context is read in windows that overlap by
/// half, so that each later token has half a context or more before it. `source` is for an encoder-decoder.
Perplexity measure_perplexity(Context& context, std::string_view text, std::string_view source = {},
                              const std::function<void(int64_t done, int64_t total)>& progress = {});

}  // namespace inferrel
