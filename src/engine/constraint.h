#pragma once

#include <span>

#include "base/token.h"

namespace inferrel {

/// Says which tokens may come next in one sequence's answer.
///
/// The sampler asks about tokens from the likeliest down, and only until its choice is certain. The constraint never
/// has to go back: a guessed token reaches it only once sampled, and a sequence that loses its memory keeps its tokens.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// Whether the token may come next; an end token may where the answer can end. To spare more questions, it may set
  /// the logits of any forbidden tokens to -inf. They cover the model's vocabulary, which can exceed the tokenizer's.
  virtual bool allows(Token token, std::span<float> logits) = 0;

  /// Moves past an allowed token. It is given each generated token once, in order, end tokens too.
  virtual void accept(Token token) = 0;
};

}  // namespace inferrel
