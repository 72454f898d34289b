#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"

// A code is a vector's direction in a byte for each value. It knows the angle by which it misses the vector, so a scan
// of codes gives an upper bound of each cosine, and a search that rescores by falling bound loses nothing.

namespace inferrel {

/// Stored before each code's bytes.
struct CodeHeader {
  float inverse_length;
  float miss;  ///< In radians.
};

constexpr int64_t code_bytes(int64_t width) { return int64_t{sizeof(CodeHeader)} + width; }

void append_code(std::span<const float> vector, std::string& codes);

struct Bound {
  float cosine;
  uint32_t row;
};

/// Codes in memory, end to end.
class CodeTable {
 public:
  /// Unused capacity takes no memory.
  CodeTable(int64_t width, int64_t capacity, int threads);

  int64_t rows() const { return rows_; }
  /// False, with nothing added, unless these are whole codes for which there is room.
  bool append(std::string_view codes);
  /// For each row, no less than its vector's cosine with the query, which has length 1. They last until the next call.
  std::span<Bound> bounds(std::span<const float> query);

 private:
  int64_t width_;
  int64_t capacity_;
  int64_t rows_ = 0;
  std::shared_ptr<std::byte> codes_;
  std::vector<Bound> bounds_;
  ThreadPool pool_;
};

}  // namespace inferrel
