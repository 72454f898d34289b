#pragma once

#include "backends/buffer.h"
#include "backends/cuda/runtime.h"
#include "backends/cuda/weight_format.h"

struct cublasContext;

namespace inferrel::cuda {

/// A batch of up to this many rows gives each row the bits that it has alone. Larger ones take faster ways.
inline constexpr int kSmallBatch = 128;

/// How the rows of an axis fall into sequences.
struct Ragged {
  const int* starts;  ///< On the GPU: each sequence's first row, and last where they all end.
  int sequences;
  int rows;
  int shortest;
  int longest;

  constexpr int length(int sequence) const { return starts[sequence + 1] - starts[sequence]; }

  constexpr int sequence_of(int row) const {
    int first = 0;
    for (int end = sequences; end - first > 1;) {
      const int middle = (first + end) / 2;
      (starts[middle] <= row ? first : end) = middle;
    }
    return first;
  }
};

/// What kernels know of a batch. It is on the GPU before the first kernel starts, so they may read it at any time.
struct DeviceBatch {
  struct Sequence {
    int position;
    int encoded;
    int second_text;
  };

  const Sequence* sequences;
  const float* input;
  const int* table_starts;  ///< Where in `pages` each sequence's table of each state starts.
  std::byte* const* pages;
  int states;
  int reach;  ///< No state has more positions. It is rounded up, so that it seldom changes.

  constexpr std::byte* const* table(int sequence, int state) const {
    return pages + table_starts[int64_t{sequence} * states + state];
  }
};

/// What operations need only while they run.
struct Workspace {
  explicit Workspace(Device& device)
      : input(device),
        scales(device),
        normalized(device),
        weights(device),
        sums(device),
        indices(device),
        counters(device) {}

  std::array<Buffer*, 7> all() { return {&input, &scales, &normalized, &weights, &sums, &indices, &counters}; }

  Buffer input;
  Buffer scales;
  Buffer normalized;
  Buffer weights;
  Buffer sums;
  Buffer indices;
  Buffer counters;                      ///< Kernels leave these at 0.
  std::shared_ptr<cublasContext> blas;  ///< Made when first needed, which takes a while.
};

/// Small parameters, copied to the GPU when first asked for.
class Parameters {
 public:
  virtual ~Parameters() = default;

  /// Null if there are none. `values` must last as long as the program.
  template <class T>
  const T* operator()(const std::vector<T>& values) const {
    return values.empty() ? nullptr : static_cast<const T*>(find(std::as_bytes(std::span(values))));
  }

 private:
  virtual const void* find(std::span<const std::byte> values) const = 0;
};

/// What attention does to each head of its queries or keys as it reads them.
struct HeadPreparation {
  std::optional<op::Norm> norm;
  std::optional<op::Rope> rope;
};

/// Where an attention node that has a Rope folded into it takes the angles.
enum AttentionInputs { kQueries, kKeys, kValues, kQueryAngles, kKeyAngles };

/// One node of a graph, bound to a batch.
struct Step {
  const Stream& stream;
  Workspace& workspace;
  const Parameters& on_gpu;
  Precision precision;
  std::span<const StateSpec> states;
  DeviceBatch batch;

  std::span<const DeviceMatrix> matrices;
  std::span<const HeadPreparation> heads;  ///< Of the queries and the keys.
  std::span<const DeviceRows> inputs;
  Ragged input_axis;  ///< Of the first input.
  DeviceRows out;
  Ragged axis;
};

/// Of a sequence's state: a page of keys and values, or a recurrence's matrices.
int64_t page_bytes(const StateSpec& state, Precision precision);

/// About the most of a Workspace that the product takes.
int64_t workspace_bytes(const op::Linear& linear, int64_t rows);

/// The most values of a row that `shortlist` can pick.
inline constexpr int kLongestShortlist = 256;
/// Fills each row of `out` and of `columns` as Executor::shortlisted describes.
void shortlist(const Stream& stream, Workspace& workspace, DeviceRows x, DeviceRows out, Token* columns);

// kernels/linear.cu
void run(const op::Linear& linear, const Step& step);
// kernels/expansion.cu
void run(const op::Embed& embed, const Step& step);
// kernels/attention.cu
void run(const op::Attention& attention, const Step& step);
void run(const op::BlockAttention& blocks, const Step& step);
void run(const op::PickKeys& pick, const Step& step);
void run(const op::PickedAttention& attention, const Step& step);
void run(const op::Remember& remember, const Step& step);
// kernels/routing.cu
void run(const op::Route& route, const Step& step);
void run(const op::Spread& spread, const Step& step);
void run(const op::Mix& mix, const Step& step);
// kernels/row_operations.cu
void run(const op::Input& input, const Step& step);
void run(const op::Concat& concat, const Step& step);
void run(const op::Arithmetic& arithmetic, const Step& step);
void run(const op::Activate& activate, const Step& step);
void run(const op::Norm& norm, const Step& step);
void run(const op::SliceHeads& slice, const Step& step);
void run(const op::Repeat& repeat, const Step& step);
void run(const op::SumHeads& sum, const Step& step);
void run(const op::Clamp& clamp, const Step& step);
void run(const op::RopeAngles& angles, const Step& step);
void run(const op::Rope& rope, const Step& step);
// kernels/sequence_operations.cu
void run(const op::Positions& positions, const Step& step);
void run(const op::TextNumbers& numbers, const Step& step);
void run(const op::NormOverTime& norm, const Step& step);
void run(const op::ResponseNorm& norm, const Step& step);
void run(const op::Gather& gather, const Step& step);
void run(const op::DepthwiseConv& conv, const Step& step);
void run(const op::SelectOutputs& select, const Step& step);
void run(const op::Pool& pool, const Step& step);
// kernels/recurrences.cu
void run(const op::CausalConv& conv, const Step& step);
void run(const op::Recurrence& recurrence, const Step& step);
void run(const op::SelectiveScan& scan, const Step& step);

}  // namespace inferrel::cuda
