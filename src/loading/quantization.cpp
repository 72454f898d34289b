// Each mix spends its bits where llama.cpp's of that name does, so that a name means one size in both.

#include "loading/quantization.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/strings.h"

namespace inferrel {

using Place = Quantization::Place;
using enum TensorType;

struct Quantization::Mix {
  std::string_view name;
  int64_t file_type;
  TensorType type;
  /// A finer type for the matrices that lose most from rounding.
  std::optional<TensorType> (*raised)(const Place&) = nullptr;
  std::string_view short_name{};
};

namespace {

bool has(const Place& place, std::string_view part) { return place.name.find(part) != std::string_view::npos; }
bool makes_values(const Place& place) {
  return has(place, "attn_v.") || has(place, "attn_qkv.") || has(place, "attn_kv_b.");
}
bool is_attention_output(const Place& place) { return has(place, "attn_output."); }
bool is_down(const Place& place) { return has(place, "ffn_down"); }

/// Both ends of the model, and every third layer between them.
std::optional<TensorType> raise_medium(const Place& place) {
  const int64_t eighth = place.layers / 8;
  const bool chosen = place.layer < eighth || place.layer >= 7 * place.layers / 8 || (place.layer - eighth) % 3 == 2;
  if (chosen && (makes_values(place) || is_down(place))) return q6_k;
  return {};
}

std::optional<TensorType> raise_q4_small(const Place& place) {
  if (makes_values(place) ? place.layer < 4 : is_down(place) && place.layer < place.layers / 8) return q5_k;
  return {};
}

std::optional<TensorType> raise_q3_large(const Place& place) {
  if (makes_values(place) || is_down(place) || is_attention_output(place)) return q5_k;
  return {};
}

std::optional<TensorType> raise_q3_medium(const Place& place) {
  if (makes_values(place) ? place.layer < 2 : is_down(place) && place.layer < place.layers / 16) return q5_k;
  return raise_q3_large(place) ? std::optional(q4_k) : std::nullopt;
}

std::optional<TensorType> raise_q2(const Place& place) {
  // Values that four or more query heads share are few, and each error reaches them all.
  if (makes_values(place) && 4 * place.shape[place.shape.size() - 2] <= place.shape.back()) return q4_k;
  return raise_q3_large(place) ? std::optional(q3_k) : std::nullopt;
}

constexpr std::array<Quantization::Mix, 17> kMixes{{
    {"F32", 0, f32},
    {"F16", 1, f16},
    {"BF16", 32, bf16},
    {"Q8_0", 7, q8_0},
    {"Q6_K", 18, q6_k},
    {"Q5_K_M", 17, q5_k, raise_medium, "Q5_K"},
    {"Q5_K_S", 16, q5_k},
    {"Q5_1", 9, q5_1},
    {"Q5_0", 8, q5_0},
    {"Q4_K_M", 15, q4_k, raise_medium, "Q4_K"},
    {"Q4_K_S", 14, q4_k, raise_q4_small},
    {"Q4_1", 3, q4_1},
    {"Q4_0", 2, q4_0},
    {"Q3_K_L", 13, q3_k, raise_q3_large},
    {"Q3_K_M", 12, q3_k, raise_q3_medium, "Q3_K"},
    {"Q3_K_S", 11, q3_k},
    {"Q2_K", 10, q2_k, raise_q2},
}};

const Quantization::Mix* find_mix(std::string_view name) {
  const std::string wanted = ascii_lowercase(name);
  std::string names;
  for (const Quantization::Mix& mix : kMixes) {
    const bool is_short_name = !wanted.empty() && wanted == ascii_lowercase(mix.short_name);
    if (is_short_name || wanted == ascii_lowercase(mix.name) || wanted == std::to_string(mix.file_type)) return &mix;
    names += str("{}{}", names.empty() ? "" : ", ", mix.name);
  }
  fail("cannot quantize to \"{}\"; choose one of {}", name, names);
}

TensorType wanted_type(const Quantization::Mix& mix, const Place& place) {
  if (is_float(mix.type) || mix.type == q8_0) return mix.type;
  if (place.makes_logits) return q6_k;
  // An audio model's first layers hold few of its weights, and have no residual path around them.
  if (has(place, "subsampler.")) return q8_0;
  // Beside eight large experts, attention is so small a share that its precision is nearly free.
  if (place.experts == 8 && (makes_values(place) || has(place, "attn_k."))) return q8_0;
  if (place.experts == 8 && is_attention_output(place) && (mix.type == q2_k || mix.type == q3_k || mix.type == q4_k))
    return q5_k;
  return mix.raised ? mix.raised(place).value_or(mix.type) : mix.type;
}

TensorType with_short_blocks(TensorType type) {
  switch (type) {
    case q2_k:
    case q3_k: return q4_0;
    case q4_k: return q5_0;
    case q5_k: return q5_1;
    case q6_k: return q8_0;
    default: return type;
  }
}

}  // namespace

Quantization::Quantization(std::string_view name) : mix_(find_mix(name)) {}

std::string_view Quantization::name() const { return mix_->name; }

int64_t Quantization::file_type() const { return mix_->file_type; }

TensorType Quantization::type_for(const Place& place, TensorType stored) const {
  const TensorType wanted = wanted_type(*mix_, place);
  for (const TensorType type : {wanted, with_short_blocks(wanted)}) {
    if (place.shape.back() % type_info(type).block_values != 0) continue;
    // Such weights were trained in that type, so another that is no smaller could only lose.
    const bool keeps = stored == mxfp4 && !is_float(type) && byte_size(type, 256) >= byte_size(stored, 256);
    return keeps ? stored : type;
  }
  return stored;
}

}  // namespace inferrel
