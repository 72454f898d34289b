#include "loading/tensor.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"

namespace inferrel {
namespace {

using Buffer = std::unique_ptr<std::byte[]>;

Buffer allocate(int64_t bytes) { return std::make_unique_for_overwrite<std::byte[]>(bytes); }

Buffer read_rows(const RowReader& reader, int64_t first, int64_t count, int64_t row_bytes) {
  Buffer rows = allocate(count * row_bytes);
  if (count > 0) reader(first, count, rows.get());
  return rows;
}

/// Reads from memory, which `data` keeps alive.
RowReader memory_reader(std::shared_ptr<const void> data, int64_t row_bytes) {
  return [data = std::move(data), row_bytes](int64_t first, int64_t count, std::byte* out) {
    std::copy_n(static_cast<const std::byte*>(data.get()) + first * row_bytes, count * row_bytes, out);
  };
}

/// A tensor with the origin of `source`, still without its `open`.
Tensor view_of(const Tensor& source, Shape shape, TensorType type) {
  Tensor view{std::move(shape), type, source.origin, {}};
  const TypeInfo& info = type_info(type);
  if (view.width() % info.block_values != 0) {
    fail("tensor {} cannot have shape {} in {}, whose rows are blocks of {} values; use another type", source.origin,
         to_string(view.shape), info.name, info.block_values);
  }
  return view;
}

[[noreturn]] void fail_shape(const Tensor& tensor, std::string_view fault) {
  fail("tensor {} has shape {}, which {}; check that the weights and the model's settings belong together",
       tensor.origin, to_string(tensor.shape), fault);
}

void require_type(const Tensor& tensor, bool (*is_allowed)(TensorType)) {
  if (is_allowed(tensor.type)) return;
  fail("tensor {} is stored as {}, which is not supported{}; use a copy of the model in another type, such as F16",
       tensor.origin, type_info(tensor.type).name, is_readable(tensor.type) ? " for this tensor" : "");
}

/// Calls `function` with an integer as wide as the values of a float type.
void with_element(TensorType type, const auto& function) {
  type == TensorType::f32 ? function(uint32_t{}) : function(uint16_t{});
}

/// A view of `type` whose every row is made from the decoded row of its source. `change` may be null.
Tensor recode(const Tensor& tensor, TensorType type, float (*change)(float)) {
  require_type(tensor, is_readable);
  Tensor view = view_of(tensor, tensor.shape, type);
  view.open = [tensor, type, change]() -> RowReader {
    return [=, reader = tensor.open()](int64_t first, int64_t count, std::byte* out) {
      const int64_t source_bytes = tensor.row_bytes();
      const int64_t target_bytes = byte_size(type, tensor.width());
      const Buffer rows = read_rows(reader, first, count, source_bytes);
      std::vector<float> values(tensor.width());
      for (int64_t row = 0; row < count; ++row) {
        to_floats(tensor.type, rows.get() + row * source_bytes, values);
        if (change) std::ranges::transform(values, values.begin(), change);
        from_floats(type, values, out + row * target_bytes);
      }
    };
  };
  return view;
}

Buffer read_transposed(const Tensor& tensor) {
  // A strip's column fills whole cache lines of the result, and the strip itself stays in cache.
  constexpr int64_t kStrip = 32;
  const int64_t height = tensor.shape.end()[-2];
  const int64_t width = tensor.width();
  const RowReader reader = tensor.open();
  Buffer result = allocate(tensor.bytes());
  with_element(tensor.type, [&]<class T>(T) {
    for (int64_t first = 0, count = 0; first < tensor.rows(); first += count) {
      const int64_t top = first % height;
      count = std::min(kStrip, height - top);
      const Buffer strip = read_rows(reader, first, count, tensor.row_bytes());
      const std::byte* source = strip.get();
      std::byte* target = result.get() + ((first - top) * width + top) * sizeof(T);
      for (int64_t column = 0; column < width; ++column) {
        for (int64_t row = 0; row < count; ++row) {
          std::memcpy(target + (column * height + row) * sizeof(T), source + (row * width + column) * sizeof(T),
                      sizeof(T));
        }
      }
    }
  });
  return result;
}

}  // namespace

std::vector<float> Tensor::floats() const {
  require_type(*this, is_readable);
  std::vector<float> values(element_count(shape));
  if (values.empty()) return values;
  const RowReader reader = open();
  const int64_t step = ceil_div(1 << 18, row_bytes());
  for (int64_t first = 0; first < rows(); first += step) {
    const int64_t count = std::min(step, rows() - first);
    to_floats(type, read_rows(reader, first, count, row_bytes()).get(),
              std::span(values).subspan(first * width(), count * width()));
  }
  return values;
}

Tensor make_tensor(Shape shape, std::vector<float> values) {
  Tensor tensor{std::move(shape), TensorType::f32, "(computed)", {}};
  if (element_count(tensor.shape) != std::ssize(values)) fail_shape(tensor, str("is not {} values", values.size()));
  const auto held = std::make_shared<const std::vector<float>>(std::move(values));
  tensor.open = [reader = memory_reader({held, held->data()}, tensor.row_bytes())] { return reader; };
  return tensor;
}

Tensor reshape(const Tensor& tensor, Shape shape) {
  if (element_count(shape) != element_count(tensor.shape)) fail_shape(tensor, "cannot become " + to_string(shape));
  Tensor view = view_of(tensor, std::move(shape), tensor.type);
  view.open = [tensor, width = view.width()]() -> RowReader {
    if (tensor.width() == 0 || width % tensor.width() != 0) {
      // The new rows cut the old ones, each of which would be read many times over.
      return memory_reader(read_rows(tensor.open(), 0, tensor.rows(), tensor.row_bytes()),
                           byte_size(tensor.type, width));
    }
    return [reader = tensor.open(), joined = width / tensor.width()](int64_t first, int64_t count, std::byte* out) {
      reader(first * joined, count * joined, out);
    };
  };
  return view;
}

Tensor map_rows(const Tensor& tensor, Shape shape, std::function<int64_t(int64_t)> source_row) {
  Tensor view = view_of(tensor, std::move(shape), tensor.type);
  if (view.width() != tensor.width()) fail_shape(tensor, str("does not have rows of {} values", view.width()));
  view.open = [tensor, source_row = std::move(source_row)]() -> RowReader {
    return [=, reader = tensor.open(), rows = tensor.rows(), row_bytes = tensor.row_bytes()](
               int64_t first, int64_t count, std::byte* out) {
      for (int64_t done = 0, run = 0; done < count; done += run) {
        const int64_t start = source_row(first + done);
        run = 1;
        while (done + run < count && source_row(first + done + run) == start + run) ++run;
        if (start < 0 || start + run > rows)
          fail_shape(tensor, str("has no row {}", start < 0 ? start : std::max(start, rows)));
        reader(start, run, out + done * row_bytes);
      }
    };
  };
  return view;
}

Tensor map_columns(const Tensor& tensor, int64_t width, std::function<int64_t(int64_t)> source_column) {
  require_type(tensor, is_float);
  if (tensor.shape.empty()) fail_shape(tensor, "has no columns");
  Tensor view = view_of(tensor, tensor.shape, tensor.type);
  view.shape.back() = width;
  view.open = [tensor, width, source_column = std::move(source_column)]() -> RowReader {
    std::vector<int64_t> columns;
    for (int64_t i = 0; i < width; ++i) {
      const int64_t column = columns.emplace_back(source_column(i));
      if (column < 0 || column >= tensor.width()) fail_shape(tensor, str("has no column {}", column));
    }
    return
        [tensor, columns = std::move(columns), reader = tensor.open()](int64_t first, int64_t count, std::byte* out) {
          const int64_t row_bytes = tensor.row_bytes();
          const Buffer rows = read_rows(reader, first, count, row_bytes);
          with_element(tensor.type, [&]<class T>(T) {
            for (int64_t row = 0; row < count; ++row) {
              const std::byte* source = rows.get() + row * row_bytes;
              for (const int64_t column : columns) out = std::copy_n(source + column * sizeof(T), sizeof(T), out);
            }
          });
        };
  };
  return view;
}

Tensor transpose(const Tensor& tensor) {
  require_type(tensor, is_float);
  if (tensor.shape.size() < 2) fail_shape(tensor, "is not a matrix");
  Tensor view = view_of(tensor, tensor.shape, tensor.type);
  std::swap(view.shape.end()[-2], view.shape.back());
  view.open = [tensor, row_bytes = view.row_bytes()] { return memory_reader(read_transposed(tensor), row_bytes); };
  return view;
}

Tensor stack(std::vector<Tensor> parts) {
  if (parts.empty()) fail("there are no tensors to stack; check the model's settings");
  const Tensor model = parts.front();
  for (const Tensor& part : parts) {
    if (part.shape != model.shape) fail_shape(part, str("differs from {} of {}", to_string(model.shape), model.origin));
    if (part.type != model.type) {
      fail("tensor {} is {} but {} is {}; store both in one type", part.origin, type_info(part.type).name, model.origin,
           type_info(model.type).name);
    }
  }
  // Stacked scalars are one row, so they are first stacked as a column.
  const bool scalars = model.shape.empty();
  Tensor view = view_of(model, scalars ? Shape{1} : model.shape, model.type);
  view.shape.insert(view.shape.begin(), std::ssize(parts));
  view.open = [parts = std::make_shared<const std::vector<Tensor>>(std::move(parts)), rows = model.rows(),
               row_bytes = model.row_bytes()]() -> RowReader {
    std::vector<RowReader> readers;
    for (const Tensor& part : *parts) readers.push_back(part.open());
    return [readers = std::move(readers), rows, row_bytes](int64_t first, int64_t count, std::byte* out) {
      for (int64_t done = 0, run = 0; done < count; done += run) {
        const int64_t row = (first + done) % rows;
        run = std::min(count - done, rows - row);
        readers[(first + done) / rows](row, run, out + done * row_bytes);
      }
    };
  };
  return scalars ? reshape(view, {view.shape.front()}) : view;
}

Tensor compute(const Tensor& tensor, Shape shape, std::function<std::vector<float>(std::vector<float>)> function) {
  require_type(tensor, is_readable);
  Tensor view = view_of(tensor, shape, TensorType::f32);
  view.open = [tensor, shape = std::move(shape), function = std::move(function)] {
    std::vector<float> values = function(tensor.floats());
    if (std::ssize(values) != element_count(shape)) fail_shape(tensor, "does not give " + to_string(shape));
    return make_tensor(shape, std::move(values)).open();
  };
  return view;
}

Tensor map_values(const Tensor& tensor, float (*function)(float)) { return recode(tensor, TensorType::f32, function); }

Tensor convert(const Tensor& tensor, TensorType type) {
  return type == tensor.type ? tensor : recode(tensor, type, nullptr);
}

}  // namespace inferrel
