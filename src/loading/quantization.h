#pragma once

#include <string_view>

#include "base/shape.h"
#include "base/tensor_type.h"

namespace inferrel {

/// A choice of type for each of a model's matrices, named as llama.cpp names files: "Q8_0", "Q4_K_M".
class Quantization {
 public:
  /// Takes a name in either case, or the number of a `general.file_type`. Fails with the list of names.
  explicit Quantization(std::string_view name);

  std::string_view name() const;
  /// GGUF's `general.file_type`.
  int64_t file_type() const;

  /// What is known of a matrix.
  struct Place {
    std::string_view name;  ///< GGUF's.
    const Shape& shape;
    bool makes_logits;
    int64_t layer;
    int64_t layers;
    int64_t experts;  ///< Of the model.
  };

  /// Rows that are no whole number of blocks get the nearest type with smaller blocks, or else keep `stored`.
  TensorType type_for(const Place& place, TensorType stored) const;

  struct Mix;

 private:
  const Mix* mix_;
};

}  // namespace inferrel
