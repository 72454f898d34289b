// Recurrences in all their forms, and the operations on heads that go with them.

#include <numeric>

#include "backends/check.h"

namespace inferrel {
namespace {

enum class Update { sum, delta, probe };

/// A recurrence whose inputs are runs of the columns of one value. Decay and beta pass through a sigmoid.
struct Form {
  static constexpr int64_t kHeads = 4;

  Update update;
  int64_t key_heads, depth, width;
  bool decays_by_row, reads_first;

  // Where each input starts. The queries come first.
  int64_t keys = key_heads * depth;
  int64_t values = 2 * keys;
  int64_t decay = values + kHeads * width;
  int64_t beta = decay + kHeads * (decays_by_row ? depth : 1);
  int64_t probe = beta + kHeads;
  int64_t spread = probe + kHeads * depth;
  int64_t end = spread + kHeads * depth;
  /// Keeps the state from growing.
  double damping = 0.5 / std::sqrt(depth);

  Value graph(Value x) const {
    const auto part = [&](int64_t first, int64_t last) { return slice(x, first, last - first); };
    RecurrenceInputs inputs{part(0, keys), part(keys, values) * damping, part(values, decay),
                            activate(part(decay, beta), Activation::sigmoid)};
    if (update == Update::delta) inputs.beta = activate(part(beta, probe), Activation::sigmoid);
    if (update == Update::probe) {
      inputs.probe = part(probe, spread) * damping;
      inputs.spread = part(spread, end) * damping;
    }
    return recurrence("state", {key_heads, kHeads, reads_first}, inputs);
  }

  /// Advances one column of one head's matrix by a token, and gives what the queries read from it.
  double advance(const Row& x, int64_t column, Row& cells) const {
    const int64_t head = column / width;
    const auto read = [&](int64_t first) { return std::inner_product(cells.begin(), cells.end(), &x[first], 0.0); };
    const int64_t query = head % key_heads * depth;
    const double before = read(query);
    const double probed = read(probe + head * depth) * damping;
    for (int64_t i = 0; i < depth; ++i) {
      cells[i] *= activated(Activation::sigmoid, x[decay + (decays_by_row ? head * depth + i : head)]);
    }
    double value = x[values + column];
    if (update == Update::delta) {
      value = (value - read(keys + query) * damping) * activated(Activation::sigmoid, x[beta + head]);
    }
    for (int64_t i = 0; i < depth; ++i) {
      cells[i] += damping * x[keys + query + i] * value;
      if (update == Update::probe) cells[i] += damping * x[spread + head * depth + i] * probed;
    }
    return reads_first ? before : read(query);
  }

  Table reference(const Table& x) const {
    Table state(kHeads * width, Row(depth));
    Table result(x.size(), Row(state.size()));
    for (size_t row = 0; row < x.size(); ++row) {
      for (int64_t column = 0; column < kHeads * width; ++column) {
        result[row][column] = advance(x[row], column, state[column]);
      }
    }
    return result;
  }
};

TEST(Recurrences, FollowEveryUpdate) {
  for (const Update update : {Update::sum, Update::delta, Update::probe}) {
    for (const Form& form : {Form{update, 2, 5, 3, false, false}, Form{update, 4, 16, 64, true, false},
                             Form{update, 1, 9, 70, true, true}, Form{update, 4, 3, 17, false, true}}) {
      SCOPED_TRACE(str("update {}, width {}", static_cast<int>(update), form.width));
      check({form.end, [&](Value x) { return form.graph(x); }, [&](const Table& x) { return form.reference(x); }});
    }
  }
}

TEST(Recurrences, ScanSelectively) {
  for (const Shape& sizes : {Shape{1, 1}, {64, 16}, {150, 5}}) {
    const int64_t width = sizes[0];
    const int64_t depth = sizes[1];
    Floats rates = Random().floats(depth * width, 2);
    for (float& rate : rates) rate = -rate * rate;
    const auto graph = [&](Value x) {
      return selective_scan("scan", rates, slice(x, 0, width), activate(slice(x, width, width), Activation::sigmoid),
                            slice(x, 2 * width, depth), slice(x, 2 * width + depth, depth));
    };
    const auto reference = [&](const Table& x) {
      Row state(depth * width);
      return each_row([&](const Row& row) {
        Row result(width);
        for (int64_t cell = 0; cell < depth * width; ++cell) {
          const int64_t column = cell % width;
          const double* b = &row[2 * width + cell / width];
          const double step = activated(Activation::sigmoid, row[width + column]);
          state[cell] = std::exp(step * rates[cell]) * state[cell] + step * *b * row[column];
          result[column] += b[depth] * state[cell];
        }
        return result;
      })(x);
    };
    check({2 * (width + depth), graph, reference});
  }
}

TEST(Heads, Repeat) {
  for (const int64_t span : {1, 5, 20}) {
    const Reference reference = each_row([&](const Row& x) {
      Row result(60);
      for (int64_t i = 0; i < 60; ++i) result[i] = x[i / (3 * span) * span + i % span];
      return result;
    });
    check({.width = 20, .graph = [&](Value x) { return repeat(x, span, 3); }, .reference = reference, .tolerance = 0});
  }
}

TEST(Heads, Sum) {
  for (const int64_t span : {1, 7, 64, 70}) {
    check({3 * span, [](Value x) { return sum_heads(x, 3); }, each_row([&](const Row& x) {
             Row result(3);
             for (int64_t i = 0; i < 3 * span; ++i) result[i / span] += x[i];
             return result;
           })});
  }
}

}  // namespace
}  // namespace inferrel
