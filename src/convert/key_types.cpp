#include "convert/key_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "convert/gguf_writer.h"

namespace inferrel {
namespace {

using namespace std::string_view_literals;

// A setting's value does not tell its type, since JSON writes 10000.0 as 10000. The end of its key does.

constexpr std::array kFloatEndings = {"scale"sv,     "factor"sv,      "multiplier"sv,    "softcapping"sv, "epsilon"sv,
                                      ".eps"sv,      "freq_base"sv,   "base_swa"sv,      "alibi_bias"sv,  "clamp_kqv"sv,
                                      "clamp_exp"sv, "clamp_shexp"sv, ".alpha"sv,        ".alpha_n"sv,    ".alpha_p"sv,
                                      ".beta"sv,     "beta_fast"sv,   "beta_slow"sv,     ".scores"sv,     ".temp"sv,
                                      ".top_p"sv,    ".min_p"sv,      "penalty_repeat"sv};
constexpr std::array kFlagEndings = {
    "use_parallel_residual"sv, "expert_weights_norm"sv, "swin_norm"sv, ".causal"sv, ".finetuned"sv, "dt_b_c_rms"sv};
constexpr std::array kFlagListEndings = {"sliding_window_pattern"sv, "recurrent_layers"sv, "indexer.types"sv};

bool ends_with_any(std::string_view key, std::span<const std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return key.ends_with(ending); });
}

template <class Integer>
bool all_fit(const Metadata::Numbers& values) {
  return std::ranges::all_of(values, [](double value) {
    return value == std::trunc(value) && std::abs(value) < 0x1p62 && std::in_range<Integer>(std::llround(value));
  });
}

GgufType number_type(std::string_view key, const Metadata::Numbers& values, bool is_list, bool holds_floats) {
  if (key.starts_with("inferrel.")) return holds_floats ? GgufType::f64 : GgufType::i64;
  if (ends_with_any(key, kFloatEndings) || !all_fit<int64_t>(values)) return GgufType::f32;
  if (is_list ? ends_with_any(key, kFlagListEndings) : ends_with_any(key, kFlagEndings)) return GgufType::boolean;
  if (key.ends_with("precompiled_charsmap")) return GgufType::u8;
  if (!is_list && !key.starts_with("general.sampling.") && all_fit<uint32_t>(values)) return GgufType::u32;
  return all_fit<int32_t>(values) ? GgufType::i32 : GgufType::i64;
}

void put_number(std::string& out, GgufType type, auto value) {
  switch (type) {
    case GgufType::boolean: return put(out, value != 0);
    case GgufType::u8: return put(out, static_cast<uint8_t>(value));
    case GgufType::u32: return put(out, static_cast<uint32_t>(value));
    case GgufType::i32: return put(out, static_cast<int32_t>(value));
    case GgufType::i64: return put(out, static_cast<int64_t>(value));
    case GgufType::f32: return put(out, static_cast<float>(value));
    default: return put(out, static_cast<double>(value));
  }
}

template <class T>
std::string encode(std::string_view key, std::span<const T> items, bool is_list) {
  constexpr bool kIsNumber = std::is_same_v<T, int64_t> || std::is_same_v<T, double>;
  GgufType type = std::is_same_v<T, bool> ? GgufType::boolean : GgufType::string;
  if constexpr (kIsNumber) type = number_type(key, {items.begin(), items.end()}, is_list, std::is_same_v<T, double>);
  std::string out;
  if (is_list) put(out, GgufType::array);
  put(out, type);
  if (is_list) put<uint64_t>(out, items.size());
  for (const T& item : items) {
    if constexpr (kIsNumber) {
      put_number(out, type, item);
    } else {
      put(out, item);
    }
  }
  return out;
}

}  // namespace

GgufKeys encode_keys(const Metadata& metadata) {
  GgufKeys keys;
  for (const auto& entry : metadata.entries()) {
    keys[entry.first] = std::visit(
        [&]<class T>(const T& held) {
          if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
            return encode(entry.first, std::span(&held, 1), false);
          } else {
            return encode(entry.first, std::span(held), true);
          }
        },
        entry.second);
  }
  return keys;
}

}  // namespace inferrel
