#include "backends/cpu/packed_matrix.h"

#include <algorithm>

#include "backends/cpu/tiles.h"

namespace inferrel::cpu {

PackedMatrix::PackedMatrix(const Matrix& source, const Kernels& kernels, Precision precision, bool on_tiles)
    : source_(&source),
      kernel_(&kernels.matrix.at({source.tensor.type, precision})),
      tiles_(on_tiles ? tile_kernels(kernels, precision)->format_for(source.tensor.type) : nullptr),
      panel_rows_(tiles_ ? kTileRows : kernels.panel_rows),
      experts_(source.tensor.rows() / source.outputs()),
      panels_(ceil_div(source.outputs(), panel_rows_)),
      panel_bytes_(tiles_ ? tiles_->panel_bytes(source.inputs()) : kernel_->panel_bytes(source.inputs())) {}

void PackedMatrix::unpack_row(int64_t row, float* out) const {
  kernel_->unpack_row(panel(0, row / panel_rows_), row % panel_rows_, source_->inputs(), out);
}

void PackedMatrix::pack_tiles(const std::byte* rows, int64_t count, std::byte* panel) const {
  const Tensor& tensor = source_->tensor;
  const int64_t width = tensor.width();
  Floats decoded(width);
  std::vector<std::byte> values(kTileRows * tiles_->stride(width));
  Floats scales(kTileRows * tiles_->scale_count(width));
  const TileRows converted{values.data(), tiles_->stride(width), scales.data(), tiles_->scale_count(width)};
  for (int64_t row = 0; row < count; ++row) {
    to_floats(tensor.type, rows + row * tensor.row_bytes(), decoded);
    tiles_->convert(decoded.data(), width, &values[row * converted.stride], &scales[row * converted.scale_count]);
  }
  tiles_->pack(converted, width, panel);
}

void PackedMatrix::fill(std::byte* memory, ThreadPool& pool) {
  data_ = memory;
  const RowReader read = source_->tensor.open();
  pool.run(experts_ * panels_, {}, [&](int64_t begin, int64_t end, int /*thread*/) {
    std::vector<std::byte> rows(panel_rows_ * source_->tensor.row_bytes());
    for (int64_t index = begin; index < end; ++index) {
      const int64_t first = index % panels_ * panel_rows_;
      const int64_t count = std::min(panel_rows_, source_->outputs() - first);
      read(index / panels_ * source_->outputs() + first, count, rows.data());
      std::byte* panel = data_ + index * panel_bytes_;
      tiles_ ? pack_tiles(rows.data(), count, panel) : kernel_->pack(rows.data(), count, source_->inputs(), panel);
    }
  });
}

}  // namespace inferrel::cpu
