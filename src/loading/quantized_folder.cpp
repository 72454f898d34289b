#include "loading/quantized_folder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>

#include "base/error.h"
#include "loading/model_file.h"

namespace inferrel {
namespace {

constexpr std::string_view kFp8 = "fp8";
constexpr std::string_view kMxfp4 = "mxfp4";

bool is_stored_as(const Tensor& tensor, std::string_view type) { return type_info(tensor.type).name == type; }

[[noreturn]] void fail_pair(const Tensor& codes, const Tensor& scales) {
  fail("tensors {} ({} {}) and {} ({} {}) do not fit the model's quantization_config; get a sound copy of the model",
       codes.origin, type_info(codes.type).name, to_string(codes.shape), scales.origin, type_info(scales.type).name,
       to_string(scales.shape));
}

std::vector<uint8_t> read_bytes(const RowReader& reader, int64_t first, int64_t count, int64_t row_bytes) {
  std::vector<uint8_t> bytes(count * row_bytes);
  if (count > 0) reader(first, count, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

/// Four bits of exponent with a bias of 7, and three of fraction. There is no infinity, and all ones are NaN.
std::array<float, 256> e4m3_values() {
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> 3;
    const auto fraction = static_cast<float>(code & 7);
    values[code] = exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
    if (code == 127) values[code] = std::numeric_limits<float>::quiet_NaN();
    values[code + 128] = -values[code];
  }
  return values;
}

/// Each block of `block` rows and columns has a scale, or else each matrix. Those at the edges may be smaller.
Tensor from_fp8(const Tensor& codes, const Tensor& scales, Metadata::Integers block) {
  if (!is_stored_as(codes, "F8_E4M3") || !is_float(scales.type) || codes.shape.size() < 2 || codes.bytes() == 0)
    fail_pair(codes, scales);
  const int64_t height = codes.shape.end()[-2];
  const int64_t width = codes.width();
  const int64_t matrices = codes.rows() / height;
  if (block.empty() || element_count(scales.shape) == matrices) block = {height, width};
  if (block.size() != 2 || block[0] < 1 || block[1] < 1) fail_pair(codes, scales);
  const int64_t block_rows = std::min(block[0], height);
  const int64_t block_columns = std::min(block[1], width);
  const int64_t down = ceil_div(height, block_rows);
  const int64_t across = ceil_div(width, block_columns);
  if (element_count(scales.shape) != matrices * down * across || (down * across > 1 && scales.width() != across))
    fail_pair(codes, scales);

  const auto open = [=]() -> RowReader {
    static const std::array<float, 256> kValues = e4m3_values();
    const auto factors = std::make_shared<const std::vector<float>>(scales.floats());
    constexpr float kLargestFactor = 65504.0F / 448;
    if (!std::ranges::all_of(*factors, [](float factor) { return std::abs(factor) <= kLargestFactor; }))
      fail("tensor {} has a scale beyond the range of F16; use the original model", scales.origin);
    return [=, reader = codes.open()](int64_t first, int64_t count, std::byte* out) {
      const std::vector<uint8_t> bytes = read_bytes(reader, first, count, width);
      std::vector<float> values(width);
      for (int64_t row = first; row < first + count; ++row, out += byte_size(TensorType::f16, width)) {
        const uint8_t* own = &bytes[(row - first) * width];
        const float* factor = &(*factors)[(row / height * down + row % height / block_rows) * across];
        for (int64_t start = 0; start < width; start += block_columns, ++factor) {
          for (int64_t i = start; i < std::min(width, start + block_columns); ++i)
            values[i] = kValues[own[i]] * *factor;
        }
        from_floats(TensorType::f16, values, out);
      }
    };
  };
  return {codes.shape, TensorType::f16, codes.origin, open};
}

/// A folder has neighbouring values in one byte, and the scales apart. A block of GGUF's has its scale first, and
/// values i and i + 16 in one byte.
Tensor from_mxfp4(const Tensor& codes, const Tensor& scales) {
  constexpr int64_t kBytes = 16;
  Shape shape = scales.shape;
  shape.push_back(kBytes);
  if (!is_stored_as(codes, "U8") || !is_stored_as(scales, "U8") || shape.size() < 3 || codes.shape != shape)
    fail_pair(codes, scales);
  shape.pop_back();
  shape.back() *= 2 * kBytes;
  const auto open = [=, blocks = scales.width()]() -> RowReader {
    return [=, of_codes = codes.open(), of_scales = scales.open()](int64_t first, int64_t count, std::byte* out) {
      const std::vector<uint8_t> bytes = read_bytes(of_codes, first * blocks, count * blocks, kBytes);
      const uint8_t* block = bytes.data();
      for (const uint8_t scale : read_bytes(of_scales, first, count, blocks)) {
        *out++ = std::byte{scale};
        for (int64_t i = 0; i < kBytes / 2; ++i) {
          const uint8_t early = block[i];
          const uint8_t late = block[i + kBytes / 2];
          *out++ = static_cast<std::byte>((early & 0x0F) | (late & 0x0F) << 4);
          *out++ = static_cast<std::byte>(early >> 4 | (late & 0xF0));
        }
        block += kBytes;
      }
    };
  };
  return {shape, TensorType::mxfp4, codes.origin, open};
}

/// Replaces each pair of tensors whose names differ only in these endings by `join` of them.
void join_pairs(Checkpoint::Tensors& tensors, std::string_view of_codes, std::string_view of_scales, const auto& join) {
  std::vector<std::string> weights;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(of_scales)) weights.push_back(name.substr(0, name.size() - of_scales.size()));
  }
  for (const std::string& weight : weights) {
    const auto scales = tensors.extract(str("{}{}", weight, of_scales));
    const auto codes = tensors.extract(str("{}{}", weight, of_codes));
    if (!codes || !scales)
      fail("tensor {}{} is missing; get a complete copy of the model", printable(weight), of_codes);
    if (!tensors.emplace(weight, join(codes.mapped(), scales.mapped())).second)
      fail("tensor {} is there both quantized and not; keep one", printable(weight));
  }
}

}  // namespace

bool is_known_quantization(std::string_view method) { return method == kFp8 || method == kMxfp4; }

void join_quantized_weights(Checkpoint& folder) {
  const Metadata& config = folder.metadata;
  const bool is_nested = config.contains("text_config.quantization_config.quant_method");
  const std::string prefix = is_nested ? "text_config.quantization_config." : "quantization_config.";
  const std::string method = config.string(prefix + "quant_method", "");
  if (method == kMxfp4) join_pairs(folder.tensors, "_blocks", "_scales", from_mxfp4);
  if (method != kFp8) return;
  const Metadata::Integers block = config.integers(prefix + "weight_block_size");
  join_pairs(folder.tensors, "", "_scale_inv",
             [&](const Tensor& codes, const Tensor& scales) { return from_fp8(codes, scales, block); });
  // Activations are never rounded to FP8 here.
  std::erase_if(folder.tensors, [](const auto& entry) { return entry.first.ends_with("activation_scale"); });
}

}  // namespace inferrel
