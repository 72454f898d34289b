#include "loading/scaled_rows.h"

#include "base/error.h"

namespace inferrel {

Tensor scale_rows(const Tensor& tensor, std::function<double(int64_t)> factor) {
  if (!is_float(tensor.type)) {
    fail("tensor {} is stored as {}, which cannot be scaled; use a copy of the model in another type, such as BF16",
         tensor.origin, type_info(tensor.type).name);
  }
  Tensor view = tensor;
  view.open = [tensor, factor = std::move(factor)]() -> RowReader {
    return [=, reader = tensor.open()](int64_t first, int64_t count, std::byte* out) {
      reader(first, count, out);
      std::vector<float> values(tensor.width());
      for (int64_t row = first; row < first + count; ++row, out += tensor.row_bytes()) {
        to_floats(tensor.type, out, values);
        for (const auto by = static_cast<float>(factor(row)); float& value : values) value *= by;
        from_floats(tensor.type, values, out);
      }
    };
  };
  return view;
}

}  // namespace inferrel
