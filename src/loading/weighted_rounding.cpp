#include "loading/weighted_rounding.h"

#include <algorithm>

#include "base/quantizer.h"

namespace inferrel {

Tensor convert_after_norm(const Tensor& matrix, TensorType type, const Tensor& gains) {
  Tensor view = convert(matrix, type);
  if (type == matrix.type || is_float(type) || gains.shape != Shape{matrix.width()}) return view;
  view.open = [source = convert(matrix, TensorType::f32), type, gains]() -> RowReader {
    std::vector<float> importance = gains.floats();
    std::ranges::transform(importance, importance.begin(), [](float gain) { return gain * gain; });
    return [importance, type, reader = source.open()](int64_t first, int64_t count, std::byte* out) {
      const size_t width = importance.size();
      std::vector<float> values(count * width);
      reader(first, count, reinterpret_cast<std::byte*>(values.data()));
      for (int64_t row = 0; row < count; ++row, out += byte_size(type, width)) {
        quantize(type_info(type), std::span(values).subspan(row * width, width), out, importance);
      }
    };
  };
  return view;
}

}  // namespace inferrel
