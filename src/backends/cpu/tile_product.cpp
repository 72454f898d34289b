// Products that may round. Each thread converts a band of rows into its own cache, and takes panels of weights past
// that.

#include <algorithm>
#include <atomic>
#include <utility>

#include "backends/cpu/tiles.h"
#include "backends/cpu/windows.h"
#include "backends/cpu/winograd.h"

namespace inferrel::cpu {
namespace {

using op::Linear;

/// Of converted input. The second-level cache also holds two panels, and passing results.
constexpr int64_t kBandBytes = 1152 << 10;
constexpr int64_t kMostBandRows = 512;

/// Consecutive rows of one group.
struct alignas(64) Band {
  int64_t group;
  int64_t first;
  int64_t count;
  int64_t next_panel;  ///< Counts through all parts. Threads share it.
};

/// One thread's copy of a band, in one format.
class BandInput {
 public:
  BandInput(const Linear& linear, const Step& step, const TileFormat& format, TileRows rows, float* spare)
      : linear_(linear), step_(step), format_(format), rows_(rows), spare_(spare) {}

  const TileRows& of(const Band& band) {
    if (&band == held_) return rows_;
    held_ = &band;
    const Rows& whole = step_.inputs[Linear::x];
    const int64_t share = whole.width / linear_.groups;
    const Rows x = block(whole, 0, whole.count, band.group * share, share);
    if (linear_.window && share % format_.grain == 0) {
      convert_taps(*linear_.window, band, x);
      return rows_;
    }
    for (int64_t row = 0; row < band.count; ++row) {
      const float* values = linear_.window || linear_.norm ? spare_ : x.row(band.first + row);
      if (linear_.window) copy_window(*linear_.window, step_, x, band.first + row, spare_);
      if (linear_.norm) step_.kernels.normalize(*linear_.norm, x.row(band.first + row), share, spare_);
      format_.convert(values, linear_.parts[0].matrix.inputs(), rows_.values + row * rows_.stride,
                      rows_.scales + row * rows_.scale_count);
    }
    return rows_;
  }

 private:
  /// Neighbouring windows share rows, and copying a converted row is cheaper than converting it again.
  void convert_taps(const Window& window, const Band& band, const Rows& x) const {
    struct Converted {
      int64_t source = kNone;
      const std::byte* values = nullptr;
      const float* scales = nullptr;
    };
    std::array<Converted, 256> recent;
    const int64_t bytes = x.width * format_.value_bytes;
    const int64_t chunks = x.width / format_.chunk_values * format_.chunk_scales;
    for (int64_t row = 0; row < band.count; ++row) {
      for_each_tap(window, step_, band.first + row, [&](int64_t tap, int64_t source) {
        std::byte* values = rows_.values + row * rows_.stride + tap * bytes;
        float* scales = rows_.scales + row * rows_.scale_count + tap * chunks;
        if (source == kNone) {
          std::fill_n(values, bytes, std::byte{});
          std::fill_n(scales, chunks, 0.0F);
        } else if (Converted& known = recent[source % recent.size()]; known.source == source) {
          std::copy_n(known.values, bytes, values);
          std::copy_n(known.scales, chunks, scales);
        } else {
          format_.convert(x.row(source), x.width, values, scales);
          known = {source, values, scales};
        }
      });
    }
  }

  const Linear& linear_;
  const Step& step_;
  const TileFormat& format_;
  TileRows rows_;
  float* spare_;
  const Band* held_ = nullptr;
};

class TileProduct {
 public:
  TileProduct(const Linear& linear, const Step& step)
      : linear_(linear), step_(step), width_(linear.parts[0].matrix.inputs()) {
    int64_t row_bytes = 0;
    for (size_t part = 0; part < step.matrices.size(); ++part) {
      const TileFormat* format = step.matrices[part]->tiles();
      if (part == 0 || !linear.gated) panels_ += step.matrices[part]->panels();
      if (std::exchange(formats_[slot(*format)], format) == nullptr) row_bytes += format->stride(width_);
    }
    plan_bands(std::clamp(kBandBytes / row_bytes / kTileRows * kTileRows, 2 * kTileRows, kMostBandRows));
    const int64_t per_row = row_bytes / 4 + 2 * kTileRows + 2 * step.matrices[0]->tiles()->scale_count(width_);
    scratch_ = step.thread_scratch(band_rows_ * per_row + round_up(width_, 16));
  }

  void compute() {
    const int64_t workers =
        std::min<int64_t>(step_.pool.threads(), std::ssize(bands_) * ceil_div(panels_, panels_worth_joining()));
    step_.pool.run(workers, {.largest = 1},
                   [&](int64_t /*begin*/, int64_t /*end*/, int thread) { work(scratch_.row(thread)); });
  }

 private:
  struct Worker {
    float* sums;
    float* gates;
    std::array<std::optional<BandInput>, 2> inputs{};
  };

  static size_t slot(const TileFormat& format) { return format.value_bytes - 1; }

  /// A thread that joins another's band converts it again, which takes as long as about this many panels.
  int64_t panels_worth_joining() const { return step_.kernels.instruction_set == kTileInstructionSet ? 8 : 1; }

  /// The more rows a band has, the less often the weights are read. Yet threads should not share bands for long.
  void plan_bands(int64_t most_rows) {
    constexpr int64_t kRowsWorthABand = 160;
    const int64_t rows = step_.out.count;
    int64_t count = ceil_div(rows, most_rows);
    const int64_t even = round_up(count, step_.pool.threads());
    if (linear_.groups == 1 && (rows >= even * kRowsWorthABand || count > step_.pool.threads())) count = even;
    const int64_t blocks = ceil_div(rows, kTileRows);
    count = std::min(count, blocks);
    band_rows_ = ceil_div(blocks, count) * kTileRows;
    bands_ = {step_.workspace.tasks.reserve<Band>(linear_.groups * count), static_cast<size_t>(linear_.groups * count)};
    const auto start = [&](int64_t index) { return std::min(rows, blocks * index / count * kTileRows); };
    for (int64_t index = 0; index < std::ssize(bands_); ++index)
      bands_[index] = {index / count, start(index % count), start(index % count + 1) - start(index % count), 0};
  }

  /// A band that nobody has started, or else the one that has the most left, if that is worth joining.
  Band* choose_band() {
    if (const size_t index = started_++; index < bands_.size()) return &bands_[index];
    Band& slowest =
        *std::ranges::min_element(bands_, {}, [](Band& band) { return std::atomic_ref(band.next_panel).load(); });
    return panels_ - std::atomic_ref(slowest.next_panel) > panels_worth_joining() ? &slowest : nullptr;
  }

  void work(float* memory) {
    const auto take = [&](int64_t floats) { return std::exchange(memory, memory + floats); };
    Worker worker{take(band_rows_ * kTileRows), take(band_rows_ * kTileRows)};
    float* spare = take(round_up(width_, 16));
    for (const TileFormat* format : formats_) {
      if (!format) continue;
      const int64_t stride = format->stride(width_);
      const TileRows rows{reinterpret_cast<std::byte*>(take(band_rows_ * stride / 4)), stride,
                          take(band_rows_ * format->scale_count(width_)), format->scale_count(width_)};
      worker.inputs[slot(*format)].emplace(linear_, step_, *format, rows, spare);
    }
    while (Band* band = choose_band()) {
      const std::atomic_ref counter(band->next_panel);
      for (int64_t panel = counter++; panel < panels_;) {
        // The next is claimed early, so that it can be fetched meanwhile, but near the end that would idle others.
        const bool claims = panel + int64_t{4} * step_.pool.threads() < panels_;
        const int64_t next = claims ? counter++ : panel;
        compute_panel(worker, *band, panel, std::min(next, panels_ - 1));
        panel = claims ? next : counter++;
      }
    }
  }

  struct Place {
    int64_t part = 0;
    int64_t panel = 0;
    int64_t column = 0;  ///< Of the result.
  };

  Place place_of(const Band& band, int64_t panel) const {
    Place place{0, panel, band.group * linear_.parts[0].matrix.outputs()};
    for (; place.panel >= step_.matrices[place.part]->panels(); ++place.part) {
      place.panel -= step_.matrices[place.part]->panels();
      place.column += linear_.parts[place.part].matrix.outputs();
    }
    place.column += place.panel * kTileRows;
    return place;
  }

  void compute_panel(Worker& worker, const Band& band, int64_t panel, int64_t next) const {
    const Place place = place_of(band, panel);
    const Place following = place_of(band, next);
    const int64_t outputs = linear_.parts[place.part].matrix.outputs();
    const int64_t columns = std::min(kTileRows, outputs - place.panel * kTileRows);
    const auto mine = [&](const Rows& all) {
      return all.data ? block(all, band.first, band.count, place.column, columns) : Rows{};
    };
    const auto weights = [&](int64_t part, int64_t index) { return step_.matrices[part]->panel(band.group, index); };
    const auto multiply = [&](int64_t part, TileTask task) {
      const TileFormat& format = *step_.matrices[part]->tiles();
      const Floats& bias = linear_.parts[part].bias;
      task.panel = weights(part, place.panel);
      task.input = worker.inputs[slot(format)]->of(band);  // NOLINT(bugprone-unchecked-optional-access)
      task.bias = bias.empty() ? nullptr : &bias[band.group * outputs + place.panel * kTileRows];
      format.multiply(task, step_.kernels);
    };
    TileTask task{};
    task.width = width_;
    task.sums = worker.sums;
    task.activation = linear_.activation;
    if (linear_.gated) {
      task.next_panel = weights(1, place.panel);
      task.scale = 1;
      task.out = {worker.gates, band.count, columns, kTileRows};
      multiply(0, task);
      task.factors = task.out;
      task.activation = Activation::identity;
    }
    task.next_panel = weights(following.part, following.panel);
    task.scale = linear_.scale;
    task.residual = mine(step_.inputs[Linear::residual]);
    task.out = mine(step_.out);
    multiply(linear_.gated ? 1 : place.part, task);
  }

  const Linear& linear_;
  const Step& step_;
  int64_t width_;
  int64_t panels_ = 0;
  std::array<const TileFormat*, 2> formats_{};  ///< Those in use.
  int64_t band_rows_ = 0;
  std::span<Band> bands_;
  std::atomic<size_t> started_ = 0;
  Rows scratch_;
};

}  // namespace

void run_on_tiles(const Linear& linear, const Step& step) {
  takes_winograd(linear, step.kernels) ? run_winograd(linear, step) : TileProduct(linear, step).compute();
}

}  // namespace inferrel::cpu
