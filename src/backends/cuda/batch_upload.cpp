#include "backends/cuda/batch_upload.h"

#include <bit>
#include <utility>

#include "base/error.h"

namespace inferrel::cuda {

void BatchUpload::send(const Batch& batch, const Stream& stream) {
  constexpr int64_t kMostRows = 1 << 30;
  const int64_t sequences = std::ssize(batch.segments);
  int64_t pages = 0;
  int64_t reach = 256;
  for (const Segment& segment : batch.segments) {
    for (const PageTable& table : segment.state) pages += std::ssize(table);
    reach = std::max({reach, segment.position + segment.count, segment.encoded});
  }

  // The page tables come last, since they alone vary in size between batches of one shape.
  int64_t bytes = 0;
  const auto set_aside = [&](size_t size) { return std::exchange(bytes, bytes + round_up(size, 16)); };
  const int64_t starts_at = set_aside(graph_.axes.size() * (sequences + 1) * sizeof(int));
  const int64_t sequences_at = set_aside(sequences * sizeof(DeviceBatch::Sequence));
  const int64_t tables_at = set_aside(sequences * states_ * sizeof(int));
  const int64_t input_at = set_aside((batch.tokens.size() + batch.vectors.size()) * sizeof(float));
  const int64_t pages_at = set_aside(pages * sizeof(std::byte*));
  auto* const host = staging_.reserve<std::byte>(bytes);
  auto* const gpu = memory_.reserve<std::byte>(staging_.capacity());

  batch_ = {reinterpret_cast<const DeviceBatch::Sequence*>(gpu + sequences_at),
            reinterpret_cast<const float*>(gpu + input_at),
            reinterpret_cast<const int*>(gpu + tables_at),
            reinterpret_cast<std::byte* const*>(gpu + pages_at),
            states_,
            static_cast<int>(std::bit_ceil<uint64_t>(std::min(reach, kMostRows)))};
  shape_ = {sequences, batch_.reach, batch.shortlist};
  axes_.clear();
  for (int number = 0; number < std::ssize(graph_.axes); ++number) {
    const int64_t offset = starts_at + number * (sequences + 1) * int64_t{sizeof(int)};
    Ragged axis{reinterpret_cast<const int*>(gpu + offset), static_cast<int>(sequences), 0, kMostRows, 0};
    int* starts = reinterpret_cast<int*>(host + offset);
    *starts = 0;
    for (const Segment& segment : batch.segments) {
      const int64_t rows = graph_.rows(number, segment.count, segment.outputs);
      if (axis.rows + rows > kMostRows)
        fail("a batch has over {} rows, which is too many for a GPU; use a shorter input", kMostRows);
      *++starts = axis.rows += static_cast<int>(rows);
      axis.shortest = std::min<int>(axis.shortest, rows);
      axis.longest = std::max<int>(axis.longest, rows);
    }
    axes_.push_back(axis);
    shape_.insert(shape_.end(), {axis.rows, axis.shortest, axis.longest});
  }

  auto* const first_page = reinterpret_cast<std::byte**>(host + pages_at);
  std::byte** page = first_page;
  for (int64_t index = 0; index < sequences; ++index) {
    const Segment& segment = batch.segments[index];
    reinterpret_cast<DeviceBatch::Sequence*>(host + sequences_at)[index] = {
        static_cast<int>(segment.position), static_cast<int>(segment.encoded), static_cast<int>(segment.second_text)};
    for (int* start = reinterpret_cast<int*>(host + tables_at) + index * states_;
         const PageTable& table : segment.state) {
      *start++ = static_cast<int>(page - first_page);
      page = std::ranges::copy(table, page).out;
    }
  }
  auto* const input = reinterpret_cast<float*>(host + input_at);
  std::ranges::transform(batch.tokens, input, [](Token token) { return static_cast<float>(token); });
  std::ranges::copy(batch.vectors, input + batch.tokens.size());
  stream.copy(gpu, host, bytes);
}

bool BatchUpload::is_small() const {
  for (size_t number = 0; number < axes_.size(); ++number) {
    if (graph_.axes[number].kind != RowAxis::choices && axes_[number].rows > kSmallBatch) return false;
  }
  return true;
}

}  // namespace inferrel::cuda
