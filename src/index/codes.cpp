#include "index/codes.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/pages.h"
#include "base/system.h"

#define HWY_TARGET_INCLUDE "index/codes.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace inferrel::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Reads whole vectors: past a row's end, it meets the zeros that pad the query.
void scan_codes(const std::byte* codes, int64_t width, const int16_t* query, CodeHeader of_query, int64_t begin,
                int64_t end, Bound* bounds) {
  constexpr int64_t kAhead = 2048;
  constexpr int64_t kLine = 64;
  const hn::ScalableTag<int16_t> d16;
  const hn::Rebind<int8_t, decltype(d16)> d8;
  const hn::Repartition<int32_t, decltype(d16)> d32;
  for (int64_t row = begin; row < end; ++row) {
    const std::byte* code = codes + row * code_bytes(width);
    for (int64_t i = 0; i < code_bytes(width); i += kLine) hwy::Prefetch(code + kAhead + i);
    const auto* values = reinterpret_cast<const int8_t*>(code + sizeof(CodeHeader));
    auto sum = hn::Zero(d32);
    for (int64_t i = 0; i < width; i += hn::Lanes(d16)) {
      const auto widened = hn::PromoteTo(d16, hn::LoadU(d8, values + i));
      sum = hn::Add(sum, hn::WidenMulPairwiseAdd(d32, widened, hn::LoadU(d16, query + i)));
    }
    CodeHeader header;
    std::memcpy(&header, code, sizeof(header));
    const float cosine = static_cast<float>(hn::ReduceSum(d32, sum)) * header.inverse_length * of_query.inverse_length;
    // The true angle is at least the codes' less both misses, and cos(a - m) <= cos a + m sin a + m² / 2.
    constexpr float kRounding = 2e-5F;
    const float miss = header.miss + of_query.miss;
    const float bound = cosine + miss * (std::sqrt(std::max(0.0F, 1 - cosine * cosine)) + miss / 2) + kRounding;
    // In this order, a damaged code's NaN becomes a bound that sorts.
    bounds[row] = {std::min(2.0F, bound), static_cast<uint32_t>(row)};
  }
}

}  // namespace
}  // namespace inferrel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferrel {
namespace {

HWY_EXPORT(scan_codes);

/// More than any vector's lanes.
constexpr int64_t kPadding = 256;
constexpr int kLargestCode = 127;

float largest_magnitude(std::span<const float> vector) {
  float largest = 0;
  for (const float value : vector) largest = std::max(largest, std::abs(value));
  return largest;
}

/// Scales a vector so that its largest value is `largest`, and rounds it.
template <class Integer>
CodeHeader round_to(std::span<const float> vector, int64_t largest, Integer* out) {
  const float magnitude = largest_magnitude(vector);
  if (magnitude == 0) return {};
  const float scale = static_cast<float>(largest) / magnitude;
  double product = 0;
  double vector_squares = 0;
  double code_squares = 0;
  for (const float value : vector) {
    const double code = *out++ = static_cast<Integer>(std::lrint(value * scale));
    product += code * value;
    vector_squares += double{value} * value;
    code_squares += code * code;
  }
  return {static_cast<float>(1 / std::sqrt(code_squares)),
          static_cast<float>(std::acos(std::min(1.0, product / std::sqrt(vector_squares * code_squares))))};
}

}  // namespace

void append_code(std::span<const float> vector, std::string& codes) {
  const size_t start = codes.size();
  codes.resize(start + code_bytes(std::ssize(vector)));
  const CodeHeader header =
      round_to(vector, kLargestCode, reinterpret_cast<int8_t*>(codes.data() + start + sizeof(CodeHeader)));
  std::memcpy(codes.data() + start, &header, sizeof(header));
}

CodeTable::CodeTable(int64_t width, int64_t capacity, int threads)
    : width_(width), capacity_(capacity), pool_(threads) {
  const int64_t bytes = capacity * code_bytes(width) + kPadding;
  if (capacity > UINT32_MAX || bytes > available_memory()) {
    fail("a search of this index needs about {} of memory, and {} is free; split the index", format_bytes(bytes),
         format_bytes(available_memory()));
  }
  codes_ = allocate_pages(bytes);
}

bool CodeTable::append(std::string_view codes) {
  const int64_t rows = std::ssize(codes) / code_bytes(width_);
  if (rows == 0 || std::ssize(codes) % code_bytes(width_) != 0 || rows_ + rows > capacity_) return false;
  std::memcpy(codes_.get() + rows_ * code_bytes(width_), codes.data(), codes.size());
  rows_ += rows;
  return true;
}

std::span<Bound> CodeTable::bounds(std::span<const float> query) {
  // As fine as lets a row's sum fit in 32 bits.
  const int64_t largest = std::min<int64_t>(INT16_MAX, INT32_MAX / ((kLargestCode + 1) * width_));
  std::vector<int16_t> rounded(width_ + kPadding);
  const CodeHeader of_query = round_to(query, largest, rounded.data());
  bounds_.resize(rows_);
  pool_.run(rows_, {.smallest = 4096}, [&](int64_t begin, int64_t end, int /*thread*/) {
    HWY_DYNAMIC_DISPATCH(scan_codes)(codes_.get(), width_, rounded.data(), of_query, begin, end, bounds_.data());
  });
  return bounds_;
}

}  // namespace inferrel
#endif
