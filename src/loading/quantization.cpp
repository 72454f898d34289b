#include "loading/quantization.h"

#include "base/strings.h"

namespace inferrel {
namespace {

bool names_medium_mix(std::string_view name) { return ascii_lowercase(name).ends_with("_k_m"); }

/// The matrices that lose most from rounding: values and down projections, at both ends and in every third layer.
bool is_sensitive(const Quantization::Place& place) {
  const int64_t eighth = place.layers / 8;
  const bool chosen = place.layer < eighth || place.layer >= 7 * place.layers / 8 || (place.layer - eighth) % 3 == 2;
  const auto has = [&](std::string_view part) { return place.name.find(part) != std::string_view::npos; };
  return chosen && (has("attn_v.") || has("ffn_down"));
}

TensorType with_short_blocks(TensorType type) {
  switch (type) {
    case TensorType::q4_k: return TensorType::q5_0;
    case TensorType::q5_k: return TensorType::q5_1;
    case TensorType::q6_k: return TensorType::q8_0;
    default: return type;
  }
}

}  // namespace

Quantization::Quantization(std::string_view name)
    : medium_(names_medium_mix(name)), type_(parse_tensor_type(name.substr(0, name.size() - (medium_ ? 2 : 0)))) {}

TensorType Quantization::type_for(const Place& place, TensorType stored) const {
  const bool coarse = !is_float(type_) && type_info(type_).layout->bits < 6;
  const bool raised = coarse && (place.makes_logits || (medium_ && is_sensitive(place)));
  const TensorType wanted = raised ? TensorType::q6_k : type_;
  for (const TensorType type : {wanted, with_short_blocks(wanted)}) {
    if (place.width % type_info(type).block_values == 0) return type;
  }
  return stored;
}

}  // namespace inferrel
