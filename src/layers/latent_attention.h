#pragma once

#include <functional>

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// From the narrow vector of which a token's queries are made, to the positions that they attend to.
using KeyPicker = std::function<Value(Value query_latent)>;

/// Attention whose keys and values are all expanded from one short latent vector for each token.
///
/// The expansion is never carried out: its key part moves to the queries and its value part to the result. So all
/// heads attend to the latent vectors themselves, and only those are remembered. Without `pairs` there is no RoPE.
Value latent_attention(const Scope& layer, Value x, std::optional<RopePairs> pairs, const KeyPicker& pick = {});

/// The widths of a head, as the model was trained.
struct LatentHeads {
  int64_t count;
  int64_t plain;   ///< The part of a query or key that comes from the latent vector.
  int64_t turned;  ///< The part after it, which RoPE turns and all heads' keys share.
  int64_t value;
};

// The two parts of `attn_kv_b`, which lists each head's plain keys and then its values.

/// [heads, latent width, plain], as `attn_k_b` holds it.
Tensor key_expansion(const Tensor& both, const LatentHeads& heads);
/// [heads, value, latent width], as `attn_v_b` holds it.
Tensor value_expansion(const Tensor& both, const LatentHeads& heads);

}  // namespace inferrel
