#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/shape.h"
#include "base/tensor_type.h"

namespace inferrel {

/// Copies `count` rows, from row `first` on, to `out`, in the tensor's own type. Threads may share one.
using RowReader = std::function<void(int64_t first, int64_t count, std::byte* out)>;

/// A lazy handle to stored values, cheap to copy. A row is a run along the last axis.
///
/// Rows are read into the caller's memory and never mapped. A back end repacks them anyway, and so a model's file
/// takes no resident memory, and a file that shrinks under us is an error and not a signal.
struct Tensor {
  Shape shape;
  TensorType type = TensorType::f32;
  std::string origin;  ///< Its name in the file, for messages.
  /// Work that needs the whole tensor, such as transposing, is done here and freed with the reader.
  std::function<RowReader()> open;

  int64_t width() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return width() == 0 ? 0 : element_count(shape) / width(); }
  int64_t row_bytes() const { return byte_size(type, width()); }
  int64_t bytes() const { return rows() * row_bytes(); }
  /// Every value, decoded.
  std::vector<float> floats() const;
};

/// An F32 tensor held in memory.
Tensor make_tensor(Shape shape, std::vector<float> values);

// Lazy views. Each keeps its source's `origin`, and its type unless stated.

/// The same values under another shape. Quantized rows must stay whole blocks.
Tensor reshape(const Tensor& tensor, Shape shape);

/// Row i of the result, which has `shape`, is row source_row(i). Slices and permutations are such maps.
Tensor map_rows(const Tensor& tensor, Shape shape, std::function<int64_t(int64_t)> source_row);

/// Column i of the result is column source_column(i). For float types.
Tensor map_columns(const Tensor& tensor, int64_t width, std::function<int64_t(int64_t)> source_column);

/// Swaps the last two axes. For float types.
Tensor transpose(const Tensor& tensor);

/// Tensors of one shape and type, along a new first axis.
Tensor stack(std::vector<Tensor> parts);

/// An F32 tensor of `shape`, computed from all the source's values.
Tensor compute(const Tensor& tensor, Shape shape, std::function<std::vector<float>(std::vector<float>)> function);

/// An F32 tensor of function(value).
Tensor map_values(const Tensor& tensor, float (*function)(float));

/// Converts rows to `type` as they are read.
Tensor convert(const Tensor& tensor, TensorType type);

}  // namespace inferrel
