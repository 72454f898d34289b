#include "base/tensor_type.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "base/half.h"
#include "support/errors.h"

namespace inferrel {
namespace {

std::vector<std::byte> encode(TensorType type, std::span<const float> values) {
  std::vector<std::byte> bytes(byte_size(type, values.size()));
  from_floats(type, values, bytes.data());
  return bytes;
}

std::vector<float> round_trip(TensorType type, std::vector<float> values) {
  to_floats(type, encode(type, values).data(), values);
  return values;
}

TEST(Half, EveryValueSurvivesWideningAndNarrowing) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float f16 = f16_to_float(bits);
    const float bf16 = bf16_to_float(bits);
    ASSERT_TRUE(std::isnan(f16) ? std::isnan(f16_to_float(float_to_f16(f16))) : float_to_f16(f16) == bits) << bits;
    ASSERT_TRUE(std::isnan(bf16) ? std::isnan(bf16_to_float(float_to_bf16(bf16))) : float_to_bf16(bf16) == bits)
        << bits;
  }
}

TEST(TensorType, NamesWhatItCannotReadOrWrite) {
  EXPECT_EQ(parse_tensor_type("q4_k"), TensorType::q4_k);
  EXPECT_THAT([] { parse_tensor_type("IQ2_XS"); }, fails_with("IQ2_XS", "Q4_K"));
  EXPECT_THAT([] { from_floats(TensorType::iq2_xs, {}, nullptr); }, fails_with("IQ2_XS", "Q4_K"));
  EXPECT_THAT([] { to_floats(TensorType{15}, nullptr, {}); }, fails_with("Q8_K"));
  EXPECT_THAT([] { type_info(TensorType{4}); }, fails_with("type 4"));
  EXPECT_THAT([] { byte_size(TensorType::q4_k, 576); }, fails_with("576", "Q4_K"));
}

class Quantized : public testing::TestWithParam<QuantizedType> {
 protected:
  TensorType type = GetParam().type;
  std::mt19937 random{static_cast<uint32_t>(type)};
};

TEST_P(Quantized, PackingReversesUnpacking) {
  const TypeInfo& info = type_info(type);
  std::vector<std::byte> stored(info.block_bytes);
  std::vector<std::byte> again(info.block_bytes);
  for (int trial = 0; trial < 100; ++trial) {
    std::ranges::generate(stored, [&] { return static_cast<std::byte>(random()); });
    Block block;
    info.unpack(stored.data(), block);
    info.pack(block, again.data());
    ASSERT_EQ(again, stored);
  }
}

TEST_P(Quantized, ABlockDoesNotDependOnItsNeighbours) {
  const TypeInfo& info = type_info(type);
  std::vector<float> values(7 * info.block_values);
  std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
  const std::vector<std::byte> together = encode(type, values);
  for (int block = 0; block < 7; ++block) {
    const auto alone = encode(type, std::span(values).subspan(block * info.block_values, info.block_values));
    EXPECT_TRUE(std::ranges::equal(alone, std::span(together).subspan(block * info.block_bytes, info.block_bytes)));
  }
}

TEST_P(Quantized, ConstantBlocksKeepTheirValue) {
  for (const float value : {0.0F, 1.0F, -3.0F}) {
    for (const float decoded : round_trip(type, std::vector(256, value))) {
      ASSERT_NEAR(decoded, value, 1e-3 * std::abs(value));
    }
  }
}

TEST_P(Quantized, ExtremeInputGivesFiniteValues) {
  using Limits = std::numeric_limits<float>;
  for (const float odd : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), Limits::max(), 1e-42F}) {
    for (const float rest : {0.0F, 1.0F, odd, -odd}) {
      std::vector<float> values(256, rest);
      values[5] = odd;
      for (const float decoded : round_trip(type, values)) ASSERT_TRUE(std::isfinite(decoded)) << odd << ' ' << rest;
    }
  }
}

std::vector<QuantizedType> writable_types() {
  std::vector<QuantizedType> types(kQuantizedTypes.begin(), kQuantizedTypes.end());
  std::erase_if(types, [](const QuantizedType& entry) { return !is_writable(entry.type); });
  return types;
}

INSTANTIATE_TEST_SUITE_P(EveryWritableType, Quantized, testing::ValuesIn(writable_types()),
                         [](const auto& test) { return std::string(type_info(test.param.type).name); });

}  // namespace
}  // namespace inferrel
