#include "layers/latent_attention.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "layers/attention.h"
#include "layers/linear.h"
#include "layers/rope.h"
#include "layers/temperature.h"

namespace inferrel {
namespace {

/// Where `_mla` keys exist, the ordinary ones describe what is remembered.
LatentHeads latent_heads(const Scope& layer) {
  const int64_t count = layer.size("attention.head_count");
  const int64_t turned = layer.size("rope.dimension_count");
  const int64_t key = layer.size("attention.key_length_mla", layer.size("attention.key_length"));
  const int64_t value = layer.size("attention.value_length", layer.size("embedding_length") / count);
  return {count, checked_size("attention.key_length less rope.dimension_count", key - turned), turned,
          layer.size("attention.value_length_mla", value)};
}

/// The model's own epsilon does not reach these norms.
Value latent_norm(const Scope& scope, Value x) {
  return normalize(x, {NormKind::rms, x.width(), 1e-6F, scope.floats({x.width()})});
}

Value query_latent(const Scope& layer, Value x) {
  if (layer["attn_q"].has()) return x;
  return latent_norm(layer["attn_q_a_norm"], linear(layer["attn_q_a"], x, layer.size("attention.q_lora_rank")));
}

std::pair<Matrix, Matrix> expansions(const Scope& layer, const LatentHeads& heads, int64_t rank) {
  if (!layer["attn_kv_b"].has()) {
    return {layer["attn_k_b"].matrix({heads.count, rank, heads.plain}),
            layer["attn_v_b"].matrix({heads.count, heads.value, rank})};
  }
  const Matrix both = layer["attn_kv_b"].matrix({heads.count * (heads.plain + heads.value), rank});
  return {{both.name + ".keys", key_expansion(both.tensor, heads)},
          {both.name + ".values", value_expansion(both.tensor, heads)}};
}

/// YaRN sharpens all of a score here, and not only the part that RoPE turns.
double score_scale(const Scope& layer, const LatentHeads& heads) {
  const double factor = std::max(1.0, layer.number("rope.scaling.factor", 1));
  const double sharpening = 1 + layer.number("rope.scaling.yarn_log_multiplier", 0) * std::log(factor);
  return sharpening * sharpening / std::sqrt(heads.plain + heads.turned);
}

Tensor rows_of_each_head(const Tensor& both, const LatentHeads& heads, int64_t first, int64_t count) {
  const Shape shape{heads.count, heads.plain + heads.value, both.width()};
  return rows_of({{}, reshape(both, shape)}, first, count).tensor;
}

}  // namespace

Tensor key_expansion(const Tensor& both, const LatentHeads& heads) {
  const Tensor keys = rows_of_each_head(both, heads, 0, heads.plain);
  // Blocks cannot be transposed, and to quantize the result would round it twice.
  return transpose(is_float(keys.type) ? keys : convert(keys, TensorType::f32));
}

Tensor value_expansion(const Tensor& both, const LatentHeads& heads) {
  return rows_of_each_head(both, heads, heads.plain, heads.value);
}

Value latent_attention(const Scope& layer, Value x, std::optional<RopePairs> pairs, const KeyPicker& pick) {
  const LatentHeads heads = latent_heads(layer);
  const int64_t rank = layer.size("attention.kv_lora_rank");
  const auto [to_keys, to_values] = expansions(layer, heads, rank);
  const op::RopeAngles angles = rope_angles(layer, heads.turned);
  const auto turned = [&](Value part) { return pairs ? rotate(part, angles, {heads.turned, *pairs}) : part; };

  const Value narrow = query_latent(layer, x);
  const Value trained =
      linear(layer[layer["attn_q"].has() ? "attn_q" : "attn_q_b"], narrow, heads.count * (heads.plain + heads.turned));
  const Value queries = concat({product(slice_heads(trained, heads.count, 0, heads.plain), {to_keys}),
                                turned(slice_heads(trained, heads.count, heads.plain, heads.turned))},
                               heads.count);
  const Value compressed = linear(layer["attn_kv_a_mqa"], x, rank + heads.turned);
  const Value latent = latent_norm(layer["attn_kv_a_norm"], slice(compressed, 0, rank));
  const Value keys = concat({latent, turned(slice(compressed, rank, heads.turned))});

  const op::Attention core{heads.count, 1, keys.width(), rank, static_cast<float>(score_scale(layer, heads))};
  const Value sharpened = sharpened_by_position(layer, queries);
  const Value mixed = pick ? attend_to_picks(layer["attn"].name(), core.scale, sharpened, keys, latent, pick(narrow))
                           : attend(layer, core, {sharpened, keys, latent});
  return linear(layer["attn_output"], product(mixed, {to_values}), x.width());
}

}  // namespace inferrel
