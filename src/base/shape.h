#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace inferrel {

/// Extents in PyTorch's order: the last one is contiguous. GGUF files list them reversed.
using Shape = std::vector<int64_t>;

/// The product of the extents. Fails on a negative extent or an overflow, since shapes come from files.
int64_t element_count(const Shape& shape);

/// For messages: "[576, 1536]".
std::string to_string(const Shape& shape);

constexpr int64_t ceil_div(int64_t value, int64_t step) { return (value + step - 1) / step; }
constexpr int64_t round_up(int64_t value, int64_t step) { return ceil_div(value, step) * step; }

}  // namespace inferrel
