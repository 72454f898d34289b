// Products: dense, convolutional and through experts. All convert their input rows for the kernel, then share out
// panels of weights.

#include <algorithm>
#include <numeric>

#include "backends/cpu/windows.h"

namespace inferrel::cpu {
namespace {

using op::Linear;

/// Rows that meet a panel in one go: enough to pay for decoding it, few enough for their sums to stay in cache.
/// A whole number of every kernel's tiles.
constexpr int64_t kRunRows = 264;
/// Up to this many, the rows' places in the output are fetched while their product runs.
constexpr int64_t kFewRows = 64;
/// The most converted input held at once. Only audio and experts have more.
constexpr int64_t kWaveBytes = 16 << 20;
/// Multiply-adds under which a piece of work is not worth handing to another thread.
constexpr int64_t kSmallestPiece = 1 << 16;

/// Consecutive rows, in the order that groups them by expert, that meet the same weights.
struct Run {
  int64_t expert;
  int64_t first;
  int64_t count;
};

class Product {
 public:
  Product(const Linear& linear, const Step& step)
      : linear_(linear),
        step_(step),
        kernels_(step.kernels),
        width_(linear.parts[0].matrix.inputs()),
        scratch_(step.thread_scratch(std::max(width_, 2 * kRunRows * kernels_.panel_rows))) {}

  void compute() {
    std::span<const Run> runs = plan_runs();
    const int64_t wave_rows = std::max(kRunRows, kWaveBytes / format_offset(std::ssize(linear_.parts), 1));
    while (!runs.empty()) {
      const auto end =
          std::ranges::find_if(runs, [&](const Run& run) { return run.first + run.count - runs[0].first > wave_rows; });
      wave_ = {runs.begin(), end};
      runs = {end, runs.end()};
      convert_input();
      multiply();
    }
  }

 private:
  std::span<const Run> plan_runs() {
    const int64_t rows = step_.out.count;
    const int64_t places = rows * linear_.groups;
    const Rows& routing = step_.inputs[Linear::routing];
    const int64_t choices = routing.width / 2;
    const auto chosen = [&](int64_t row) { return static_cast<int64_t>(routing.row(row / choices)[row % choices]); };
    order_ = step_.workspace.indices.reserve<int64_t>(places);
    for (int64_t group = 0; group < linear_.groups; ++group)
      std::iota(order_ + group * rows, order_ + (group + 1) * rows, 0);
    if (routing.data)
      std::ranges::sort(order_, order_ + rows, {}, [&](int64_t row) { return std::pair(chosen(row), row); });

    Run* runs = step_.workspace.tasks.reserve<Run>(routing.data ? rows : linear_.groups * ceil_div(rows, kRunRows));
    size_t count = 0;
    for (int64_t index = 0; index < places; ++index) {
      const int64_t expert = routing.data ? chosen(order_[index]) : group_of(index);
      if (count == 0 || runs[count - 1].expert != expert || runs[count - 1].count == kRunRows) {
        runs[count++] = {expert, index, 0};
      }
      ++runs[count - 1].count;
    }
    return {runs, count};
  }

  int64_t group_of(int64_t index) const { return index / step_.out.count; }

  const InputFormat& format(int64_t part) const { return step_.matrices[part]->kernel().input; }

  /// The first part that wants its input as this one does. They share one copy.
  int64_t format_owner(int64_t part) const {
    int64_t owner = 0;
    while (format(owner).prepare != format(part).prepare) ++owner;
    return owner;
  }

  /// The bytes that `rows` rows take in the formats of the parts before `end`.
  int64_t format_offset(int64_t end, int64_t rows) const {
    int64_t bytes = 0;
    for (int64_t part = 0; part < end; ++part) {
      if (format_owner(part) == part)
        bytes += rows * ceil_div(width_, format(part).chunk_values) * format(part).chunk_bytes;
    }
    return bytes;
  }

  int64_t wave_rows() const { return wave_.back().first + wave_.back().count - wave_[0].first; }
  int64_t chunk_stride(int64_t part) const { return wave_rows() * format(part).chunk_bytes; }
  std::byte* converted(int64_t part, int64_t index) const {
    return input_ + format_offset(format_owner(part), wave_rows()) +
           (index - wave_[0].first) * format(part).chunk_bytes;
  }

  /// The values that the product takes at this place of the order.
  const float* source(int64_t index, float* scratch) const {
    const int64_t row = order_[index];
    const Rows& whole = step_.inputs[Linear::x];
    const int64_t share = whole.width / linear_.groups;
    const Rows x = block(whole, 0, whole.count, group_of(index) * share, share);
    if (linear_.window) {
      copy_window(*linear_.window, step_, x, row, scratch);
      return scratch;
    }
    const float* values = x.row(row / (step_.out.count / x.count));
    if (!linear_.norm) return values;
    kernels_.normalize(*linear_.norm, values, width_, scratch);
    return scratch;
  }

  void convert_input() {
    const int64_t parts = std::ssize(linear_.parts);
    input_ = step_.workspace.shared.reserve<std::byte>(format_offset(parts, wave_rows()));
    step_.for_each(wave_rows(), width_, [&](int64_t offset, int thread) {
      const int64_t index = wave_[0].first + offset;
      const float* values = source(index, scratch_.row(thread));
      for (int64_t part = 0; part < parts; ++part) {
        if (format_owner(part) == part)
          format(part).prepare(values, width_, converted(part, index), chunk_stride(part));
      }
    });
  }

  int64_t columns(int64_t part, int64_t panel) const {
    return std::min(kernels_.panel_rows, linear_.parts[part].matrix.outputs() - panel * kernels_.panel_rows);
  }

  void accumulate(const Run& run, int64_t part, int64_t panel, float* sums) const {
    const auto& [matrix, bias] = linear_.parts[part];
    const float* biases = bias.empty() ? nullptr : &bias[run.expert * matrix.outputs() + panel * kernels_.panel_rows];
    kernels_.start_panel(biases, columns(part, panel), run.count, sums);
    const PackedMatrix& packed = *step_.matrices[part];
    packed.kernel().multiply(packed.panel(run.expert, panel), width_, converted(part, run.first), chunk_stride(part),
                             run.count, sums);
  }

  /// `panel` counts through all parts.
  void compute_panel(const Run& run, int64_t panel, float* sums) const {
    int64_t part = 0;
    int64_t column = group_of(run.first) * linear_.parts[0].matrix.outputs();
    for (; panel >= step_.matrices[part]->panels(); ++part) {
      panel -= step_.matrices[part]->panels();
      column += linear_.parts[part].matrix.outputs();
    }
    column += panel * kernels_.panel_rows;
    for (int64_t row = 0; run.count <= kFewRows && row < run.count; ++row)
      __builtin_prefetch(step_.out.row(order_[run.first + row]) + column, 1);
    const int64_t count = run.count * kernels_.panel_rows;
    accumulate(run, part, panel, sums);
    if (linear_.activation != Activation::identity) kernels_.activate(linear_.activation, sums, count, sums);
    if (linear_.gated) {
      accumulate(run, 1, panel, sums + count);
      kernels_.multiply(sums, sums + count, count, sums);
    }
    if (linear_.scale != 1) {
      std::fill_n(sums + count, count, linear_.scale);
      kernels_.multiply(sums, sums + count, count, sums);
    }
    kernels_.store_panel(sums, run.count,
                         {step_.out, step_.inputs[Linear::residual], order_ + run.first, column, columns(part, panel)});
  }

  void multiply() const {
    int64_t panels = 0;
    for (const PackedMatrix* matrix : step_.matrices.first(linear_.gated ? 1 : step_.matrices.size())) {
      panels += matrix->panels();
    }
    const int64_t smallest = ceil_div(kSmallestPiece, wave_[0].count * kernels_.panel_rows * width_);
    step_.pool.run(std::ssize(wave_) * panels, {smallest}, [&](int64_t begin, int64_t end, int thread) {
      for (int64_t task = begin; task < end; ++task)
        compute_panel(wave_[task / panels], task % panels, scratch_.row(thread));
    });
  }

  const Linear& linear_;
  const Step& step_;
  const Kernels& kernels_;
  int64_t width_;
  Rows scratch_;
  int64_t* order_ = nullptr;    ///< Output rows, by expert; or all of them once for each group.
  std::span<const Run> wave_;   ///< The runs whose input is converted.
  std::byte* input_ = nullptr;  ///< That input, in each format that a part wants.
};

}  // namespace

void run(const Linear& linear, const Step& step) {
  step.matrices[0]->tiles() ? run_on_tiles(linear, step) : Product(linear, step).compute();
}

}  // namespace inferrel::cpu
