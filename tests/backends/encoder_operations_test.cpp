// The operations that audio encoders add.

#include <numeric>

#include "backends/check.h"

namespace inferrel {
namespace {

Row times(const Matrix& matrix, const Row& x) {
  const Floats weights = matrix.tensor.floats();
  Row result;
  for (auto row = weights.begin(); row != weights.end(); row += std::ssize(x))
    result.push_back(std::inner_product(x.begin(), x.end(), row, 0.0));
  return result;
}

TEST(EncoderOperations, Gather) {
  for (const int64_t joined : {1, 2, 3}) {
    const op::Gather rows{{4, 0, 5, 2, 2, 1}, joined};
    const auto reference = [&](const Table& x) {
      Table result(x.size() / joined);
      for (size_t place = 0; place < result.size() * joined; ++place) {
        const size_t source = place / 6 * 6 + rows.order[place % 6];
        const Row row = source < x.size() ? x[source] : Row(x[0].size());
        result[place / joined].insert(result[place / joined].end(), row.begin(), row.end());
      }
      return result;
    };
    check({.width = 19 * joined,
           .graph = [&](Value x) { return gather(x, rows); },
           .reference = reference,
           .lengths = {12, 7, 600, 6},
           .looks_ahead = true,
           .tolerance = 0});
  }
}

Table attended_in_blocks(const op::BlockAttention& options, const Table& x) {
  const int64_t all = std::ssize(x[0]) / 3;
  const int64_t width = all / options.heads;
  const int64_t size = options.size;
  const auto region = [&](int64_t row) {
    return options.regions.empty() ? 0 : options.regions[row % options.regions.size()];
  };
  Table result(x.size(), Row(all));
  for (int64_t query = 0; query < std::ssize(x); ++query) {
    const int64_t first = query / size * size;
    for (int64_t head = 0; head < options.heads; ++head) {
      const double* own = &x[query][head * width];
      Row scores;
      for (int64_t key = first; key < std::min(first + size, std::ssize(x)); ++key) {
        scores.push_back(options.scale * std::inner_product(own, own + width, &x[key][all + head * width], 0.0) +
                         options.bias[(head * size + query - first) * size + key - first] +
                         (region(query) == region(key) ? 0 : -100));
      }
      for (int64_t key = first; const double weight : softmax(scores)) {
        for (int64_t i = head * width; i < (head + 1) * width; ++i) result[query][i] += weight * x[key][2 * all + i];
        ++key;
      }
    }
  }
  return result;
}

TEST(EncoderOperations, AttendInBlocks) {
  Random random;
  for (const Shape& sizes : {Shape{2, 32, 64, 0}, {3, 24, 64, 2}, {5, 7, 9, 3}}) {
    const int64_t all = sizes[0] * sizes[1];
    const int64_t size = sizes[2];
    op::BlockAttention options{sizes[0], size, 0.3F, random.floats(sizes[0] * size * size, 3)};
    while (std::ssize(options.regions) < sizes[3] * size) options.regions.push_back(random.between(0, 2));
    check({.width = 3 * all,
           .graph =
               [&](Value x) {
                 return attend_in_blocks(options, slice(x, 0, all), slice(x, all, all), slice(x, 2 * all, all));
               },
           .reference = [&](const Table& x) { return attended_in_blocks(options, x); },
           .lengths = {size, 3 * size, 1, size + 5},
           .looks_ahead = true});
  }
}

TEST(EncoderOperations, NormalizeResponse) {
  Random random;
  for (const int64_t width : {5, 130}) {
    const op::ResponseNorm norm{0.5F, random.floats(width), random.floats(width)};
    const auto reference = [&](Table x) {
      Row lengths(width);
      for (const Row& row : x) {
        for (int64_t i = 0; i < width; ++i) lengths[i] = std::hypot(lengths[i], row[i]);
      }
      const double mean = std::accumulate(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(width);
      for (Row& row : x) {
        for (int64_t i = 0; i < width; ++i)
          row[i] += norm.weight[i] * row[i] * lengths[i] / (mean + norm.epsilon) + norm.bias[i];
      }
      return x;
    };
    check({.width = width,
           .graph = [&](Value x) { return normalize_response(x, norm); },
           .reference = reference,
           .lengths = {7, 1, 300, 2},
           .looks_ahead = true});
  }
}

TEST(EncoderOperations, ActivateAfterANormOverTime) {
  const auto reference = [](Table x) {
    for (size_t column = 0; column < x[0].size(); ++column) {
      Row series;
      for (const Row& row : x) series.push_back(row[column] + 5);
      series = normalized({NormKind::layer, std::ssize(x), 0.01F}, series);
      for (size_t row = 0; row < x.size(); ++row) x[row][column] = activated(Activation::gelu, series[row]);
    }
    return x;
  };
  check({.width = 21,
         .graph = [](Value x) { return activate(normalize_over_time(x + 5.0, {0.01F}), Activation::gelu); },
         .reference = reference,
         .lengths = {7, 1000, 129},
         .looks_ahead = true});
}

TEST(EncoderOperations, ScaleAProductBeforeItsResidual) {
  const Matrix matrix = Random().matrix({40, 40});
  check({40, [&](Value x) { return x + activate(product(x, {matrix}), Activation::silu) * 0.3; }, each_row([&](Row x) {
           const Row y = times(matrix, x);
           for (size_t i = 0; i < x.size(); ++i) x[i] += 0.3 * activated(Activation::silu, y[i]);
           return x;
         })});
}

TEST(EncoderOperations, ConvolveImages) {
  for (const Window window : {Window{3, 1, 1, 1, 3}, {3, 2, 1, 1, 6}, {3, 2, 1, 1, 5}, {2, 1, 0, 0, 3}}) {
    const int64_t width = window.across == 6 ? 1 : 11;
    const int64_t across = window.across;
    const Matrix matrix = Random().matrix({35, window.size * window.size * width});
    const auto reference = [&](const Table& x) {
      const int64_t lines = std::ssize(x) / across;
      Table result;
      for (int64_t top = -window.pad_before; top + window.size <= lines + window.pad_after; top += window.stride) {
        for (int64_t left = -window.pad_before; left + window.size <= across + window.pad_after;
             left += window.stride) {
          Row taps;
          for (int64_t line = top; line < top + window.size; ++line) {
            for (int64_t column = left; column < left + window.size; ++column) {
              const bool inside = line >= 0 && line < lines && column >= 0 && column < across;
              const Row row = inside ? x[line * across + column] : Row(width);
              taps.insert(taps.end(), row.begin(), row.end());
            }
          }
          result.push_back(times(matrix, taps));
        }
      }
      return result;
    };
    check({.width = width,
           .graph = [&](Value x) { return convolve(x, {matrix}, window); },
           .reference = reference,
           .lengths = {5 * across, 2 * across, 24 * across},
           .looks_ahead = true});
  }
}

}  // namespace
}  // namespace inferrel
