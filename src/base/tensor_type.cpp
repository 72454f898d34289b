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

template <TensorType kType, bool kWritable = true>
constexpr TypeInfo quantized(std::string_view name) {
  using Codec = block_format::Codec<kType>;
  TypeInfo info{kType, name, Codec::kLayout.values, Codec::kFormat.bytes, &Codec::kLayout, Codec::unpack};
  if constexpr (kWritable) info.pack = Codec::pack;
  return info;
}

template <TensorType kType>
constexpr TypeInfo read_only(std::string_view name) {
  return quantized<kType, false>(name);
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
    quantized<TensorType::q2_k>("Q2_K"),
    quantized<TensorType::q3_k>("Q3_K"),
    quantized<TensorType::q4_k>("Q4_K"),
    quantized<TensorType::q5_k>("Q5_K"),
    quantized<TensorType::q6_k>("Q6_K"),
    read_only<TensorType::q1_0>("Q1_0"),
    read_only<TensorType::q2_0>("Q2_0"),
    read_only<TensorType::tq1_0>("TQ1_0"),
    read_only<TensorType::tq2_0>("TQ2_0"),
    read_only<TensorType::mxfp4>("MXFP4"),
    read_only<TensorType::nvfp4>("NVFP4"),
    read_only<TensorType::iq4_nl>("IQ4_NL"),
    read_only<TensorType::iq4_xs>("IQ4_XS"),
    read_only<TensorType::iq1_s>("IQ1_S"),
    read_only<TensorType::iq1_m>("IQ1_M"),
    read_only<TensorType::iq2_xxs>("IQ2_XXS"),
    read_only<TensorType::iq2_xs>("IQ2_XS"),
    read_only<TensorType::iq2_s>("IQ2_S"),
    read_only<TensorType::iq3_xxs>("IQ3_XXS"),
    read_only<TensorType::iq3_s>("IQ3_S"),
    unreadable(9, "Q8_1", 32, 36),
    unreadable(15, "Q8_K", 256, 292),
    unreadable(24, "I8", 1, 1),
    unreadable(25, "I16", 1, 2),
    unreadable(26, "I32", 1, 4),
    unreadable(27, "I64", 1, 8),
    unreadable(28, "F64", 1, 8),
    unreadable(31, "Q4_0_4_4", 32, 18),
    unreadable(32, "Q4_0_4_8", 32, 18),
    unreadable(33, "Q4_0_8_8", 32, 18),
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

std::string names_of(bool (*is_listed)(TensorType)) {
  std::string names;
  for (const TypeInfo& info : kTypes) {
    if (is_listed(info.type)) names += str("{}{}", names.empty() ? "" : ", ", info.name);
  }
  return names;
}

[[noreturn]] void fail_to_write(std::string_view name) {
  fail("{} is not a tensor type that can be written; choose one of {}", name, names_of(is_writable));
}

const TypeInfo& checked_info(TensorType type, size_t count) {
  const TypeInfo& info = type_info(type);
  if (!is_readable(type))
    fail("{} tensors are not supported; use a model in one of {}", info.name, names_of(is_readable));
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

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& type_info(TensorType type) {
  const auto info = std::ranges::find(kTypes, type, &TypeInfo::type);
  if (info == kTypes.end()) {
    fail("tensor type {} is unknown; use a model in one of {}", static_cast<uint32_t>(type), names_of(is_readable));
  }
  return *info;
}

TensorType parse_tensor_type(std::string_view name) {
  for (const TypeInfo& info : kTypes) {
    if (is_writable(info.type) && ascii_lowercase(name) == ascii_lowercase(info.name)) return info.type;
  }
  fail_to_write(name);
}

bool is_readable(TensorType type) {
  return is_float(type) || std::ranges::count(kQuantizedTypes, type, &QuantizedType::type) > 0;
}

bool is_writable(TensorType type) { return is_float(type) || (is_readable(type) && type_info(type).pack); }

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
  if (!is_writable(type)) fail_to_write(info.name);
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
