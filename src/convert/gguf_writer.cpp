#include "convert/gguf_writer.h"

#include <algorithm>

#include "base/atomic_file.h"
#include "base/error.h"

namespace inferrel {
namespace {

constexpr int64_t kAlignment = 32;  // what a file without `general.alignment` has
constexpr int64_t kValuesInBatch = 1 << 23;
constexpr int64_t kValuesInPiece = 1 << 16;

std::string header(const GgufKeys& keys, const Checkpoint::Tensors& tensors) {
  std::string out(kGgufMagic);
  put<uint32_t>(out, 3);
  put<uint64_t>(out, tensors.size());
  put<uint64_t>(out, keys.size());
  for (const auto& [key, value] : keys) {
    put(out, key);
    out += value;
  }
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    if (static_cast<uint32_t>(tensor.type) >= kFirstTypeOutsideGguf) {
      fail("tensor {} is of type {}, which GGUF lacks; use a copy of the model in F16 or BF16", tensor.origin,
           type_info(tensor.type).name);
    }
    const Shape shape = tensor.shape.empty() ? Shape{1} : tensor.shape;
    put(out, name);
    put<uint32_t>(out, shape.size());
    std::for_each(shape.rbegin(), shape.rend(), [&](int64_t extent) { put(out, extent); });
    put(out, tensor.type);
    put(out, offset);
    offset += round_up(tensor.bytes(), kAlignment);
  }
  return out;
}

void align(AtomicFile& file) { file.append(std::string(round_up(file.size(), kAlignment) - file.size(), '\0')); }

}  // namespace

void write_gguf(const std::filesystem::path& path, GgufKeys keys, const Checkpoint::Tensors& tensors, ThreadPool& pool,
                const WriteProgress& progress) {
  keys.erase("general.alignment");
  AtomicFile file(path);
  file.append(header(keys, tensors));
  align(file);

  int64_t total = 0;
  for (const auto& [name, tensor] : tensors) total += element_count(tensor.shape);
  int64_t done = 0;
  std::string batch;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.rows() == 0) continue;
    const RowReader reader = tensor.open();
    const int64_t row_bytes = tensor.row_bytes();
    const int64_t batch_rows = ceil_div(kValuesInBatch, tensor.width());
    const int64_t piece_rows = ceil_div(kValuesInPiece, tensor.width());
    for (int64_t first = 0; first < tensor.rows(); first += batch_rows) {
      const int64_t count = std::min(batch_rows, tensor.rows() - first);
      batch.resize(count * row_bytes);
      pool.run(count, {piece_rows, 4 * piece_rows}, [&](int64_t begin, int64_t end, int) {
        reader(first + begin, end - begin, reinterpret_cast<std::byte*>(&batch[begin * row_bytes]));
      });
      file.append(batch);
      done += count * tensor.width();
      if (progress) progress(done, total);
    }
    align(file);
  }
  file.commit();
}

}  // namespace inferrel
