#include "backends/cpu/winograd.h"

#include <algorithm>
#include <array>

#include "backends/cpu/tiles.h"

namespace inferrel::cpu {
namespace {

using op::Linear;

constexpr int64_t kTaps = 3;
constexpr int64_t kSide = 4;
constexpr int64_t kTerms = kSide * kSide;

/// The convolution of one sequence's image. Its squares go line by line.
class Convolution {
 public:
  Convolution(const Linear& linear, int64_t across, const Step& step, int64_t sequence)
      : linear_(linear),
        step_(step),
        across_(across),
        x_(rows_of(step.inputs[Linear::x], step.input_starts, sequence)),
        first_row_(step.starts[sequence]),
        lines_(x_.count / across) {}

  int64_t squares() const { return ceil_div(lines_, 2) * across_ / 2; }

  /// Writes a square's 16 sums of inputs. `spare` has room for kSide rows of input.
  void spread(int64_t square, const float* zeros, float* spare, float* out) const {
    const auto [top, left] = corner(square);
    const auto input = [&](int64_t down, int64_t right) {
      const int64_t line = top - 1 + down;
      const int64_t column = left - 1 + right;
      return line < 0 || line >= lines_ || column < 0 || column >= across_ ? zeros : x_.row(line * across_ + column);
    };
    const auto write_term = [&](int64_t term, const auto& row, float* to) {
      constexpr int64_t kPairs[kSide][2] = {{0, 2}, {1, 2}, {2, 1}, {1, 3}};
      const auto kernel = term == 1 ? step_.kernels.add : step_.kernels.encoder->subtract;
      kernel(row(kPairs[term][0]), row(kPairs[term][1]), x_.width, to);
    };
    const auto kept = [&](int64_t right) { return spare + right * x_.width; };
    for (int64_t i = 0; i < kSide; ++i) {
      for (int64_t right = 0; right < kSide; ++right)
        write_term(i, [&](int64_t down) { return input(down, right); }, kept(right));
      for (int64_t j = 0; j < kSide; ++j) write_term(j, kept, out + (i * kSide + j) * x_.width);
    }
  }

  /// Makes a square's results from its 16 products, which it overwrites.
  void gather(int64_t square, float* products) const {
    const Kernels& kernels = step_.kernels;
    const int64_t width = step_.out.width;
    // Leaves the two results of four terms in the place of the first two.
    const auto fold = [&](float* terms, int64_t size) {
      kernels.add(terms, terms + size, size, terms);
      kernels.add(terms, terms + 2 * size, size, terms);
      kernels.encoder->subtract(terms + size, terms + 2 * size, size, terms + size);
      kernels.encoder->subtract(terms + size, terms + 3 * size, size, terms + size);
    };
    for (int64_t i = 0; i < kSide; ++i) fold(products + i * kSide * width, width);
    fold(products, kSide * width);
    const auto [top, left] = corner(square);
    const Rows& residual = step_.inputs[Linear::residual];
    const Floats& bias = linear_.parts[0].bias;
    for (int64_t down = 0; down < 2 && top + down < lines_; ++down) {
      for (int64_t right = 0; right < 2; ++right) {
        const int64_t row = first_row_ + (top + down) * across_ + left + right;
        float* sums = products + (down * kSide + right) * width;
        if (!bias.empty()) kernels.add(sums, bias.data(), width, sums);
        kernels.activate(linear_.activation, sums, width, residual.data ? sums : step_.out.row(row));
        if (residual.data) kernels.add(sums, residual.row(row), width, step_.out.row(row));
      }
    }
  }

 private:
  /// The line and column of a square's first result.
  std::array<int64_t, 2> corner(int64_t square) const { return {square / (across_ / 2) * 2, square * 2 % across_}; }

  const Linear& linear_;
  const Step& step_;
  int64_t across_;
  Rows x_;
  int64_t first_row_;
  int64_t lines_;
};

}  // namespace

bool takes_winograd(const Linear& linear, const Kernels& kernels) {
  const Window window = linear.window.value_or(Window{});
  // Matrix units would spend longer on the sums than they save, and round them too coarsely.
  return window.across > 0 && window.across % 2 == 0 && window == Window{kTaps, 1, 1, 1, window.across} &&
         linear.groups == 1 && linear.parts.size() == 1 && linear.scale == 1 &&
         kernels.instruction_set != kTileInstructionSet;
}

Matrix winograd_matrix(const Matrix& convolution) {
  const int64_t outputs = convolution.outputs();
  const int64_t width = convolution.inputs() / (kTaps * kTaps);
  const auto transform = [=](const Floats& taps) {
    constexpr float kShares[kSide][kTaps] = {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
    Floats stack(kTerms * outputs * width);
    for (int64_t row = 0; row < kTerms * outputs; ++row) {
      const int64_t term = row / outputs;
      for (int64_t tap = 0; tap < kTaps * kTaps; ++tap) {
        const float share = kShares[term / kSide][tap / kTaps] * kShares[term % kSide][tap % kTaps];
        const float* source = &taps[(row % outputs * kTaps * kTaps + tap) * width];
        for (int64_t i = 0; share != 0 && i < width; ++i) stack[row * width + i] += share * source[i];
      }
    }
    return stack;
  };
  return {convolution.name + " for Winograd", compute(convolution.tensor, {kTerms, outputs, width}, transform)};
}

void run_winograd(const Linear& linear, const Step& step) {
  const Linear products{.parts = {{step.matrices[0]->source()}}, .groups = kTerms};
  const int64_t width = step.inputs[Linear::x].width;
  // Few enough squares at once for their sums and products to stay in the shared cache.
  const int64_t wave = 64 * std::clamp<int64_t>(step.pool.threads(), 2, 8);
  const int64_t input_stride = round_up(kTerms * width, 32) + 16;
  const int64_t product_stride = round_up(kTerms * step.out.width, 32) + 16;
  float* const memory = step.workspace.shared.reserve<float>(wave * (input_stride + product_stride) + width);
  float* const zeros = memory + wave * (input_stride + product_stride);
  std::fill_n(zeros, width, 0.0F);
  for (int64_t sequence = 0; sequence + 1 < std::ssize(step.starts); ++sequence) {
    const Convolution image(linear, linear.window.value_or(Window{}).across, step, sequence);
    for (int64_t first = 0; first < image.squares(); first += wave) {
      const int64_t count = std::min(wave, image.squares() - first);
      const std::array<Rows, 3> inputs{Rows{memory, count, kTerms * width, input_stride}};
      Step inner = step;
      inner.inputs = inputs;
      inner.out = {memory + wave * input_stride, count, kTerms * step.out.width, product_stride};
      const Rows spare = step.thread_scratch(kSide * width);
      step.for_each(count, kTerms * width, [&](int64_t index, int thread) {
        image.spread(first + index, zeros, spare.row(thread), inputs[0].row(index));
      });
      run_on_tiles(products, inner);
      inner.for_each_row([&](int64_t index) { image.gather(first + index, inner.out.row(index)); });
    }
  }
}

}  // namespace inferrel::cpu
