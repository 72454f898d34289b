#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// Blends each token's vector with that of the token before it.
class TokenShift {
 public:
  /// Keeps the last token's vector under the scope's name.
  TokenShift(const Scope& scope, Value x);

  /// `shares` says, for each column, how much comes from the token before.
  Value blend(Value shares) const { return x_ + change_ * shares; }
  Value blend(Floats shares) const { return x_ + change_ * std::move(shares); }
  Value blend(const Scope& shares) const { return blend(shares.floats({x_.width()})); }

 private:
  Value x_;
  Value change_;
};

/// A squared-ReLU MLP on a shifted input. If `gated`, a second blend gates its result.
Value channel_mix(const Scope& layer, Value x, bool gated);

}  // namespace inferrel
