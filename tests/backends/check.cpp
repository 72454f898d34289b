#include "backends/check.h"

#include <cstdlib>
#include <numbers>
#include <numeric>

#include "backends/devices.h"
#include "graph/passes.h"

namespace inferrel {
namespace {

using Tables = std::vector<Table>;

Table joined(const Tables& tables) {
  Table all;
  for (const Table& table : tables) all.insert(all.end(), table.begin(), table.end());
  return all;
}

Table for_all(const Reference& reference, const Tables& inputs) {
  Tables results;
  for (const Table& input : inputs) results.push_back(reference(input));
  return joined(results);
}

Table one_at_a_time(Runner& runner, const Tables& inputs) {
  return for_all(
      [&](const Table& input) {
        runner.restart();
        return runner.run({input})[0];
      },
      inputs);
}

/// Single rows, as in generation, alternate with longer chunks.
Table in_chunks(Runner& runner, Tables left, Random& random, int64_t most_rows = INT64_MAX) {
  runner.restart();
  Tables results(left.size());
  while (left != Tables(left.size())) {
    Tables chunks;
    for (int64_t room = most_rows; Table& rows : left) {
      const auto end =
          rows.begin() + std::min({std::ssize(rows), random.between(0, 1) ? 1 : random.between(0, 80), room});
      room -= end - rows.begin();
      chunks.emplace_back(rows.begin(), end);
      rows.erase(rows.begin(), end);
    }
    if (chunks == Tables(left.size())) continue;
    const Tables more = runner.run(chunks);
    for (size_t i = 0; i < more.size(); ++i) results[i].insert(results[i].end(), more[i].begin(), more[i].end());
  }
  return joined(results);
}

void check_nan(const Case& test, Runner& runner, Table clean, int64_t column) {
  clean.resize(std::min<size_t>(clean.size(), 7));
  Table poisoned = clean;
  poisoned[poisoned.size() / 2][column] = std::nan("");
  runner.restart();
  const Tables results = runner.run({poisoned, clean});
  EXPECT_TRUE(same_bits(results[1], one_at_a_time(runner, {clean}))) << "beside a sequence with NaN";
  const Table expected = test.reference(poisoned);
  for (size_t row = 0; row < expected.size(); ++row) {
    for (size_t i = 0; i < expected[row].size(); ++i) {
      if (!std::isnan(expected[row][i]) || !std::isfinite(results[0][row][i])) continue;
      FAIL() << "NaN in input column " << column << " became " << results[0][row][i] << " in column " << i;
    }
  }
}

bool multiplies(const Network& network) {
  return std::ranges::any_of(network.graphs.at(Entry::decode).nodes, [](const Node& node) {
    return node.as<op::Linear>() || node.as<op::Embed>() || node.as<op::Attention>() || node.as<op::BlockAttention>();
  });
}

/// A GPU promises the same bits only in small batches, and has no threads to vary.
void check_rounding_gpu(const Case& test, Runner& runner, const Tables& inputs, const Table& actual, Random& random,
                        const auto& is_right) {
  constexpr int64_t kSmallBatch = 128;
  runner.restart();
  EXPECT_TRUE(same_bits(actual, joined(runner.run(inputs)))) << "run again";
  const bool is_small = std::ssize(joined(inputs)) <= kSmallBatch && std::ssize(actual) <= kSmallBatch;
  const Table alone = one_at_a_time(runner, inputs);
  EXPECT_TRUE(is_small ? same_bits(actual, alone) : is_right(alone)) << "alone";
  if (test.looks_ahead) return;
  const Table chunked = in_chunks(runner, inputs, random, kSmallBatch);
  EXPECT_TRUE(is_small ? same_bits(actual, chunked) : is_right(chunked)) << "in chunks";
  EXPECT_TRUE(same_bits(chunked, in_chunks(runner, inputs, random, kSmallBatch))) << "in other chunks";
}

}  // namespace

bool is_gpu(const Device& device) { return device.name().starts_with("cuda"); }

Table with_rounding_of(const Device& device, Precision precision, const Table& expected, Table slack) {
  if (!is_gpu(device) || precision == Precision::f32 || expected.empty()) return slack;
  // F16 rounds by up to 2^-11, and a term has four such factors: a scale, a minimum, the weight and the activation.
  // A sum errs by the size of its terms, which the largest result shows, and not by its own.
  double largest = 0;
  for (const Row& row : expected) {
    for (const double value : row) largest = std::max(largest, std::abs(value));
  }
  slack.resize(expected.size(), Row(expected[0].size()));
  for (Row& row : slack) {
    for (double& allowed : row) allowed += 0x1p-9 * largest;
  }
  return slack;
}

const std::vector<std::shared_ptr<Device>>& all_devices(int threads) {
  static std::map<int, std::vector<std::shared_ptr<Device>>> opened;
  if (opened[threads].empty()) {
    const char* only = std::getenv("INFERREL_TEST_DEVICE");
    for (const std::string& name : only ? std::vector<std::string>{only} : device_names()) {
      std::shared_ptr<Device> device = open_device({name, threads});
      if (device->name() == name) opened[threads].push_back(std::move(device));  // else another name for one of them
    }
  }
  if (opened[threads].empty()) fail("INFERREL_TEST_DEVICE names no instruction set; give one such as cpu:avx2");
  return opened[threads];
}

void check(const Case& test) {
  GraphBuilder builder;
  builder.output(test.graph(builder.input(Entry::decode, test.width)));
  Network network = builder.network();
  optimize(network.graphs.at(Entry::decode));

  Random random(test.width);
  Tables inputs;
  for (const int64_t rows : test.lengths) {
    inputs.push_back(test.input ? test.input(random, rows, test.width) : random.table(rows, test.width));
  }
  const Table expected = for_all(test.reference, inputs);
  const Table slack = test.slack ? for_all(test.slack, inputs) : Table{};

  for (size_t index = 0; index < all_devices().size(); ++index) {
    Device& device = *all_devices()[index];
    SCOPED_TRACE(str("{}, {} precision, width {}", device.name(),
                     test.precision == Precision::f32 ? "F32" : "automatic", test.width));
    Runner runner(network, device, test.precision);
    const Table actual = joined(runner.run(inputs));
    const Table allowed = multiplies(network) ? with_rounding_of(device, test.precision, expected, slack) : slack;
    const auto is_right = [&](const Table& result) { return is_near(result, expected, test.tolerance, allowed); };
    ASSERT_TRUE(is_right(actual));
    for (const int64_t column : {int64_t{0}, test.width / 2, test.width - 1})
      check_nan(test, runner, inputs[0], column);
    if (allowed != slack) {
      check_rounding_gpu(test, runner, inputs, actual, random, is_right);
      continue;
    }

    EXPECT_TRUE(same_bits(actual, one_at_a_time(runner, inputs))) << "alone";
    EXPECT_TRUE(test.looks_ahead || same_bits(actual, in_chunks(runner, inputs, random))) << "in chunks";
    if (is_gpu(device)) continue;
    EXPECT_TRUE(same_bits(actual, joined(Runner(builder.network(), device, test.precision).run(inputs))))
        << "without the passes";
    for (const int threads : {2, 5}) {
      EXPECT_TRUE(same_bits(actual, joined(Runner(network, *all_devices(threads)[index], test.precision).run(inputs))))
          << "on " << threads << " threads";
    }
  }
}

::testing::AssertionResult is_near(const Table& actual, const Table& expected, double tolerance, const Table& slack) {
  if (actual.empty() || actual.size() != expected.size() || actual[0].size() != expected[0].size()) {
    return ::testing::AssertionFailure() << "the result is empty or has the wrong shape";
  }
  double squares = 0;
  for (const Row& row : expected) squares = std::inner_product(row.begin(), row.end(), row.begin(), squares);
  const double typical = std::sqrt(squares / static_cast<double>(expected.size() * expected[0].size()));
  for (size_t row = 0; row < expected.size(); ++row) {
    for (size_t i = 0; i < expected[row].size(); ++i) {
      const double allowed = tolerance * (std::abs(expected[row][i]) + typical) + (slack.empty() ? 0 : slack[row][i]);
      if (std::abs(actual[row][i] - expected[row][i]) <= allowed) continue;
      return ::testing::AssertionFailure() << str("row {}, column {} is {}, but should be within {:.2g} of {}", row, i,
                                                  actual[row][i], allowed, expected[row][i]);
    }
  }
  return ::testing::AssertionSuccess();
}

Table exact_input(Random& random, int64_t rows, int64_t width) {
  Table table(rows, Row(width));
  for (Row& row : table) {
    // Every 16 values reach the largest code, so the scale is a power of two for any length of block.
    for (int64_t i = 0; i < width; ++i) {
      row[i] = static_cast<double>(i % 16 == 5 ? 254 * random.between(0, 1) - 127 : random.between(-127, 127)) / 64;
    }
  }
  return table;
}

Reference each_row(const std::function<Row(const Row&)>& function) {
  return [function](const Table& x) {
    Table result;
    for (const Row& row : x) result.push_back(function(row));
    return result;
  };
}

Row columns(const Row& row, int64_t first, int64_t count) { return {row.data() + first, row.data() + first + count}; }

Table columns(const Table& table, int64_t first, int64_t count) {
  return each_row([&](const Row& row) { return columns(row, first, count); })(table);
}

double activated(Activation function, double x) {
  if (function == Activation::identity) return x;
  if (function == Activation::relu) return x < 0 ? 0 : x;
  if (function == Activation::relu_squared) return x < 0 ? 0 : x * x;
  if (function == Activation::exp) return std::exp(x);
  if (function == Activation::log) return std::log(x);
  if (function == Activation::floor) return std::floor(x);
  if (function == Activation::silu) return x / (1 + std::exp(-x));
  if (function == Activation::gelu) return x * std::erfc(-x / std::numbers::sqrt2) / 2;
  if (function == Activation::sigmoid) return 1 / (1 + std::exp(-x));
  if (function == Activation::tanh) return std::tanh(x);
  if (function == Activation::softplus) return x > 50 ? x : std::log1p(std::exp(x));
  if (function != Activation::gelu_tanh) fail("activation {} has no reference", static_cast<int>(function));
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

Row normalized(const op::Norm& norm, const Row& x) {
  Row result;
  const auto span = static_cast<double>(norm.span);
  for (int64_t first = 0; first < std::ssize(x); first += norm.span) {
    const Row run = columns(x, first, norm.span);
    const double mean = norm.kind == NormKind::layer ? std::accumulate(run.begin(), run.end(), 0.0) / span : 0;
    double squares = 0;
    for (const double value : run) squares += (value - mean) * (value - mean);
    const double length = std::sqrt(squares / (norm.kind == NormKind::l2 ? 1 : span) + norm.epsilon);
    for (int64_t i = 0; i < norm.span; ++i) {
      result.push_back((run[i] - mean) / length * (norm.weight.empty() ? 1 : norm.weight[i]) +
                       (norm.bias.empty() ? 0 : norm.bias[i]));
    }
  }
  return result;
}

Row softmax(Row scores) {
  const double largest = *std::max_element(scores.begin(), scores.end());
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - largest);
  for (double& score : scores) score /= total;
  return scores;
}

namespace {

/// The places of the `count` largest values, best first.
std::vector<int64_t> best_places(Row values, int64_t count) {
  std::vector<int64_t> places;
  while (std::ssize(places) < count) {
    places.push_back(std::max_element(values.begin(), values.end()) - values.begin());
    values[places.back()] = -HUGE_VAL;
  }
  return places;
}

Row within_best_groups(const op::Route& options, const Row& ranks) {
  const int64_t members = std::ssize(ranks) / options.groups;
  Row strengths(options.groups);
  for (int64_t group = 0; group < options.groups; ++group) {
    const Row own = columns(ranks, group * members, members);
    for (const int64_t place : best_places(own, options.group_members)) strengths[group] += own[place];
  }
  Row kept(ranks.size(), -HUGE_VAL);
  for (const int64_t group : best_places(strengths, options.groups_used))
    std::copy_n(&ranks[group * members], members, &kept[group * members]);
  return kept;
}

/// Takes the pick out of `left`, and gives its softmax among the logits there that come close to it.
double sparse_share(Row& left, int64_t pick, double margin) {
  Row close = left;
  for (double& logit : close) {
    if (left[pick] - logit > margin * std::max(std::abs(logit), left[pick])) logit = -HUGE_VAL;
  }
  left[pick] = -HUGE_VAL;
  return softmax(close)[pick];
}

}  // namespace

Row routed(const op::Route& options, const Row& logits) {
  Row scores = softmax(logits);
  for (size_t i = 0; options.scoring == op::Route::sigmoid && i < logits.size(); ++i)
    scores[i] = activated(Activation::sigmoid, logits[i]);
  const bool sparse = options.scoring == op::Route::sparse_mixer;
  Row ranks = sparse ? logits : scores;
  for (size_t i = 0; i < options.selection_bias.size(); ++i) ranks[i] += options.selection_bias[i];
  const std::vector<int64_t> picks = best_places(within_best_groups(options, ranks), options.count);

  Row weights;
  for (const int64_t pick : picks) weights.push_back(sparse ? sparse_share(ranks, pick, options.margin) : scores[pick]);
  const double total = options.renormalize ? std::accumulate(weights.begin(), weights.end(), 0.0) : 1;
  Row result(picks.begin(), picks.end());
  for (const double weight : weights) result.push_back(weight / total * options.scale);
  return result;
}

}  // namespace inferrel
