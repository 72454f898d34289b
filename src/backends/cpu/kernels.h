#pragma once

#include <array>
#include <map>
#include <string_view>
#include <vector>

#include "graph/device.h"

// The boundary between the vector code in kernels/, which is compiled once for each instruction set, and the rest of
// the back end, which is compiled once. A kernel runs on one thread, and sums in an order that only its sizes decide.

namespace inferrel::cpu {

/// How a product wants its input: cut into chunks of columns, as [chunk][row], so that a chunk of weights stays in the
/// first-level cache while all rows pass by.
struct InputFormat {
  int64_t chunk_values;
  int64_t chunk_bytes;
  /// Writes one row's first chunk at `out`, and each later one `chunk_stride` bytes on.
  void (*prepare)(const float* row, int64_t width, std::byte* out, int64_t chunk_stride);

  /// Without its share of the scales and sums.
  int64_t value_bytes() const { return chunk_bytes / chunk_values; }
};

/// Products for one weight type. Weights are packed in panels of `Kernels::panel_rows` rows, interleaved so that a
/// vector lane is an output: then no sum crosses lanes, and one kernel serves every batch size with the same bits.
struct MatrixKernel {
  int64_t (*panel_bytes)(int64_t width);
  /// From `count` rows as files store them. The panel starts zeroed.
  void (*pack)(const std::byte* rows, int64_t count, int64_t width, std::byte* panel);
  void (*unpack_row)(const std::byte* panel, int64_t row, int64_t width, float* out);
  InputFormat input;
  /// sums[row][panel_rows] += the panel times each of `rows` prepared rows.
  void (*multiply)(const std::byte* panel, int64_t width, const std::byte* input, int64_t chunk_stride, int64_t rows,
                   float* sums);
};

/// Where a panel's sums go.
struct PanelTarget {
  Rows out;
  Rows residual;         ///< Added, if it has data.
  const int64_t* order;  ///< The row of `out` for each row of sums.
  int64_t column;
  int64_t columns;
};

/// How one head's keys and values lie in a page.
struct HeadFormat {
  int64_t key_width;
  int64_t value_width;
  bool half;  ///< F16 with a scale for each position, which no value can overflow. Else F32.
  // In place of either: 8-bit codes, with a scale for each 32 columns.
  bool coded_keys = false;
  bool coded_values = false;
  /// In place of F16 for both, in the same room: 16-bit integers. Queries and the weights of values become those too.
  bool words = false;
};

/// Attention sums each span of this many positions apart, and then joins the spans in order. So threads can share one
/// query's keys without changing its bits.
inline constexpr int64_t kSpanTokens = 8 * kPageTokens;

/// The queries of some consecutive tokens, for the heads that share one key head.
struct AttentionTask {
  const op::Attention* options;
  HeadFormat format;
  std::byte* const* pages;
  int64_t kv_head;
  int64_t key_count;
  int64_t position;  ///< Of the first token.
  Rows queries;
  Rows out;
};

/// Consecutive tokens of one sequence, for one value head. The rows start at that head's columns.
struct RecurrenceTask {
  Rows queries, keys, values, decay, beta, probe, spread, out;
  bool reads_first;
  float* state;
};

/// Consecutive tokens of one sequence, for some columns. `rates` and `state` have a row for each column of B.
struct ScanTask {
  Rows x, step, b, c, out, rates, state;
};

struct EncoderKernels;

struct Kernels {
  std::string_view instruction_set;
  int64_t panel_rows = 0;
  std::map<std::pair<TensorType, Precision>, MatrixKernel> matrix{};
  /// Fills sums[rows][panel_rows] with `columns` biases, or zeros if there are none.
  void (*start_panel)(const float* bias, int64_t columns, int64_t rows, float* sums) = nullptr;
  void (*store_panel)(const float* sums, int64_t rows, const PanelTarget& target) = nullptr;

  // On `count` consecutive floats. `out` may be one of the inputs.
  void (*add)(const float* a, const float* b, int64_t count, float* out) = nullptr;
  void (*multiply)(const float* a, const float* b, int64_t count, float* out) = nullptr;
  void (*add_product)(const float* a, const float* b, int64_t count, float* out) = nullptr;
  void (*add_scaled)(const float* x, float factor, int64_t count, float* out) = nullptr;
  void (*activate)(Activation function, const float* x, int64_t count, float* out) = nullptr;
  void (*clamp)(const op::Clamp& range, const float* x, int64_t count, float* out) = nullptr;
  float (*sum)(const float* x, int64_t count) = nullptr;
  void (*normalize)(const op::Norm& norm, const float* x, int64_t count, float* out) = nullptr;
  void (*rotate)(const op::Rope& rope, std::span<const float> angles, const float* x, int64_t count,
                 float* out) = nullptr;

  int64_t (*head_bytes)(const HeadFormat& format) = nullptr;
  void (*store_key_value)(const HeadFormat& format, const float* key, const float* value, int64_t slot,
                          std::byte* head) = nullptr;
  int64_t (*attention_scratch)(const HeadFormat& format, int64_t query_rows) = nullptr;  ///< In floats.
  void (*attend)(const AttentionTask& task, float* scratch) = nullptr;
  // The same in two stages: a partial result for each span from the first, and then the whole from all of them.
  int64_t (*partial_floats)(const HeadFormat& format, int64_t query_rows) = nullptr;
  void (*attend_to_span)(const AttentionTask& task, int64_t span, float* scratch, float* partial) = nullptr;
  void (*join_spans)(const AttentionTask& task, const Rows& partials) = nullptr;
  /// op::PickKeys' score of each position of a page, for a query that has a row for each head.
  void (*score_keys)(const HeadFormat& format, std::byte* head, const Rows& query, const float* weights,
                     float* scores) = nullptr;
  void (*copy_key_value)(const HeadFormat& format, std::byte* from, int64_t from_slot, std::byte* to,
                         int64_t slot) = nullptr;

  /// Floats in one head's matrix.
  int64_t (*recurrent_floats)(int64_t key_width, int64_t value_width) = nullptr;
  void (*recur)(const RecurrenceTask& task) = nullptr;
  void (*scan)(const ScanTask& task) = nullptr;

  const EncoderKernels* encoder = nullptr;  ///< In encoder_kernels.h.

  // Each returns how many bytes it read, or multiply-adds it did.
  int64_t (*read_at_peak)(std::span<const std::byte> bytes) = nullptr;
  std::array<int64_t (*)(), 3> multiply_at_peak{};  ///< By Operands, of profile.h.
};

/// The instruction sets that both this build and this processor have, the best first.
const std::vector<Kernels>& available_kernels();

}  // namespace inferrel::cpu
