#include "base/tensor_type.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/block_format.h"
#include "base/error.h"
#include "base/half.h"
#include "base/quantizer.h"
#include "base/strings.h"

namespace inferrel {
namespace {

template <TensorType kType>
constexpr TypeInfo quantized(std::string_view name) {
  constexpr size_t kIndex = std::ranges::find(kQuantizedTypes, kType, &QuantizedType::type) - kQuantizedTypes.begin();
  using Codec = block_format::Codec<kIndex>;
  return {kType, name, Codec::kLayout.values, Codec::kFormat.bytes, &Codec::kLayout, Codec::unpack, Codec::pack};
}

constexpr TypeInfo unreadable(uint32_t number, std::string_view name, int block_values, int block_bytes) {
  return {static_cast<TensorType>(number), name, block_values, block_bytes};
}

constexpr std::array kTypes = {
    TypeInfo{TensorType::f32, "F32", 1, 4},
    TypeInfo{TensorType::f16, "F16", 1, 2},
    TypeInfo{TensorType::bf16, "BF16", 1, 2},
    quantized<TensorType::q4_0>("Q4_0"),
    quantized<TensorType::q4_1>("Q4_1"),
    quantized<TensorType::q5_0>("Q5_0"),
    quantized<TensorType::q5_1>("Q5_1"),
    quantized<TensorType::q8_0>("Q8_0"),
    quantized<TensorType::q4_k>("Q4_K"),
    quantized<TensorType::q5_k>("Q5_K"),
    quantized<TensorType::q6_k>("Q6_K"),
    unreadable(9, "Q8_1", 32, 36),
    unreadable(10, "Q2_K", 256, 84),
    unreadable(11, "Q3_K", 256, 110),
    unreadable(15, "Q8_K", 256, 292),
    unreadable(16, "IQ2_XXS", 256, 66),
    unreadable(17, "IQ2_XS", 256, 74),
    unreadable(18, "IQ3_XXS", 256, 98),
    unreadable(19, "IQ1_S", 256, 50),
    unreadable(20, "IQ4_NL", 32, 18),
    unreadable(21, "IQ3_S", 256, 110),
    unreadable(22, "IQ2_S", 256, 82),
    unreadable(23, "IQ4_XS", 256, 136),
    unreadable(24, "I8", 1, 1),
    unreadable(25, "I16", 1, 2),
    unreadable(26, "I32", 1, 4),
    unreadable(27, "I64", 1, 8),
    unreadable(28, "F64", 1, 8),
    unreadable(29, "IQ1_M", 256, 56),
    unreadable(31, "Q4_0_4_4", 32, 18),
    unreadable(32, "Q4_0_4_8", 32, 18),
    unreadable(33, "Q4_0_8_8", 32, 18),
    unreadable(34, "TQ1_0", 256, 54),
    unreadable(35, "TQ2_0", 256, 66),
    unreadable(39, "MXFP4", 32, 17),
    unreadable(40, "NVFP4", 64, 36),
    unreadable(41, "Q1_0", 128, 18),
    unreadable(42, "Q2_0", 64, 18),
    unreadable(kFirstTypeOutsideGguf, "BOOL", 1, 1),
    unreadable(kFirstTypeOutsideGguf + 1, "U8", 1, 1),
    unreadable(kFirstTypeOutsideGguf + 2, "U16", 1, 2),
    unreadable(kFirstTypeOutsideGguf + 3, "U32", 1, 4),
    unreadable(kFirstTypeOutsideGguf + 4, "U64", 1, 8),
    unreadable(kFirstTypeOutsideGguf + 5, "C64", 1, 8),
    unreadable(kFirstTypeOutsideGguf + 6, "F8_E4M3", 1, 1),
    unreadable(kFirstTypeOutsideGguf + 7, "F8_E5M2", 1, 1),
    unreadable(kFirstTypeOutsideGguf + 8, "F8_E8M0", 1, 1),
    unreadable(kFirstTypeOutsideGguf + 9, "F4", 2, 1),
};

std::string readable_names() {
  std::string names;
  for (const TypeInfo& info : kTypes) {
    if (is_readable(info.type)) names += str("{}{}", names.empty() ? "" : ", ", info.name);
  }
  return names;
}

const TypeInfo& checked_info(TensorType type, size_t count) {
  const TypeInfo& info = type_info(type);
  if (!is_readable(type)) fail("{} tensors are not supported; use a model in one of {}", info.name, readable_names());
  byte_size(type, count);
  return info;
}

/// Converts in pieces of a fixed size, through local arrays: the form that compilers vectorise at -O2.
template <class From, class To, To (*kConvert)(From)>
void convert_each(const void* source, size_t count, void* target) {
  constexpr size_t kPiece = 32;
  const auto piece = [&](size_t first, auto size) {
    std::array<From, kPiece> from{};
    std::array<To, kPiece> to;
    std::memcpy(from.data(), static_cast<const std::byte*>(source) + first * sizeof(From), size * sizeof(From));
    for (size_t i = 0; i < kPiece; ++i) to[i] = kConvert(from[i]);
    std::memcpy(static_cast<std::byte*>(target) + first * sizeof(To), to.data(), size * sizeof(To));
  };
  size_t done = 0;
  for (; done + kPiece <= count; done += kPiece) piece(done, std::integral_constant<size_t, kPiece>{});
  if (done < count) piece(done, count - done);
}

void decode(const BlockLayout& layout, const Block& block, float* __restrict out) {
  constexpr int kPiece = 16;  // divides every group
  const float scale = f16_to_float(block.scale);
  const float min = layout.has_min ? f16_to_float(block.min) : 0;
  for (int first = 0; first < layout.values; first += kPiece) {
    const int group = first / layout.group;
    const float step = layout.sub_scale_bits > 0 ? scale * block.sub_scales[group] : scale;
    const float offset = layout.sub_scale_bits > 0 && layout.has_min ? min * block.sub_mins[group] : min;
    for (int i = 0; i < kPiece; ++i) out[first + i] = step * (block.codes[first + i] - layout.zero) - offset;
  }
}

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& type_info(TensorType type) {
  const auto info = std::ranges::find(kTypes, type, &TypeInfo::type);
  if (info == kTypes.end()) {
    fail("tensor type {} is unknown; use a model in one of {}", static_cast<uint32_t>(type), readable_names());
  }
  return *info;
}

TensorType parse_tensor_type(std::string_view name) {
  for (const TypeInfo& info : kTypes) {
    if (is_readable(info.type) && ascii_lowercase(name) == ascii_lowercase(info.name)) return info.type;
  }
  fail("{} is not a supported tensor type; choose one of {}", name, readable_names());
}

bool is_readable(TensorType type) {
  return is_float(type) || std::ranges::count(kQuantizedTypes, type, &QuantizedType::type) > 0;
}

int64_t byte_size(TensorType type, int64_t count) {
  const TypeInfo& info = type_info(type);
  if (count % info.block_values != 0) {
    fail("{} values are not a whole number of {} blocks of {}; choose another type", count, info.name,
         info.block_values);
  }
  return count / info.block_values * info.block_bytes;
}

void to_floats(TensorType type, const std::byte* data, std::span<float> out) {
  const TypeInfo& info = checked_info(type, out.size());
  if (type == TensorType::f32) {
    std::copy_n(data, out.size_bytes(), std::as_writable_bytes(out).data());
  } else if (type == TensorType::f16) {
    convert_each<uint16_t, float, f16_to_float>(data, out.size(), out.data());
  } else if (type == TensorType::bf16) {
    convert_each<uint16_t, float, bf16_to_float>(data, out.size(), out.data());
  } else {
    Block block;
    for (size_t first = 0; first < out.size(); first += info.block_values, data += info.block_bytes) {
      info.unpack(data, block);
      decode(*info.layout, block, &out[first]);
    }
  }
}

void from_floats(TensorType type, std::span<const float> values, std::byte* out) {
  const TypeInfo& info = checked_info(type, values.size());
  if (type == TensorType::f32) {
    std::copy_n(std::as_bytes(values).data(), values.size_bytes(), out);
  } else if (type == TensorType::f16) {
    convert_each<float, uint16_t, float_to_f16>(values.data(), values.size(), out);
  } else if (type == TensorType::bf16) {
    convert_each<float, uint16_t, float_to_bf16>(values.data(), values.size(), out);
  } else {
    quantize(info, values, out);
  }
}

}  // namespace inferrel
