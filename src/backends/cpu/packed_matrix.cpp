#include "backends/cpu/packed_matrix.h"

#include <algorithm>

namespace inferrel::cpu {

PackedMatrix::PackedMatrix(const Matrix& source, const Kernels& kernels, Precision precision)
    : source_(&source),
      kernel_(&kernels.matrix.at({source.tensor.type, precision})),
      panel_rows_(kernels.panel_rows),
      experts_(source.tensor.rows() / source.outputs()),
      panels_(ceil_div(source.outputs(), panel_rows_)),
      panel_bytes_(kernel_->panel_bytes(source.inputs())) {}

void PackedMatrix::unpack_row(int64_t row, float* out) const {
  kernel_->unpack_row(panel(0, row / panel_rows_), row % panel_rows_, source_->inputs(), out);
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
      kernel_->pack(rows.data(), count, source_->inputs(), data_ + index * panel_bytes_);
    }
  });
}

}  // namespace inferrel::cpu
