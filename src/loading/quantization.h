#pragma once

#include <string_view>

#include "base/tensor_type.h"

namespace inferrel {

/// A choice of type for each of a model's matrices, named as llama.cpp names files: "Q8_0", "Q4_K_M".
class Quantization {
 public:
  explicit Quantization(std::string_view name);

  /// What is known of a matrix.
  struct Place {
    std::string_view name;  ///< GGUF's.
    int64_t width;
    bool makes_logits;
    int64_t layer;
    int64_t layers;
  };

  /// Rows that are no whole number of blocks get the nearest type with smaller blocks, or else keep `stored`.
  TensorType type_for(const Place& place, TensorType stored) const;

 private:
  bool medium_;
  TensorType type_;
};

}  // namespace inferrel
