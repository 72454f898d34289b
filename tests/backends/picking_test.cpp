#include <numeric>

#include "backends/check.h"

namespace inferrel {
namespace {

// A row holds the indexer's queries, its key and its weights, and then attention's queries, its key and its value.
constexpr int64_t kPickHeads = 13;
constexpr int64_t kPickWidth = 8;
constexpr int64_t kPickKey = kPickHeads * kPickWidth;
constexpr int64_t kWeights = kPickKey + kPickWidth;
constexpr int64_t kQueries = kWeights + kPickHeads;
constexpr int64_t kHeads = 6;
constexpr int64_t kKeyWidth = 40;
constexpr int64_t kValueWidth = 36;
constexpr int64_t kKey = kQueries + kHeads * kKeyWidth;
constexpr int64_t kValue = kKey + kKeyWidth;
constexpr int64_t kWidth = kValue + kValueWidth;
constexpr float kScale = 0.2F;

/// Values of -1, 0 and 1, which every type of cache holds, and which make many scores tie.
Table ternary_rows(Random& random, int64_t rows) {
  Table table(rows, Row(kWidth));
  for (Row& row : table) std::ranges::generate(row, [&] { return static_cast<double>(random.between(-1, 1)); });
  return table;
}

double dot(const Row& a, int64_t first_of_a, const Row& b, int64_t first_of_b, int64_t count) {
  return std::inner_product(&a[first_of_a], &a[first_of_a] + count, &b[first_of_b], 0.0);
}

std::vector<int64_t> best_positions(const Table& x, int64_t row, int64_t count) {
  Row scores(row + 1);
  for (int64_t other = 0; other <= row; ++other) {
    for (int64_t head = 0; head < kPickHeads; ++head)
      scores[other] +=
          x[row][kWeights + head] * std::max(0.0, dot(x[row], head * kPickWidth, x[other], kPickKey, kPickWidth));
  }
  std::vector<int64_t> positions(row + 1);
  std::iota(positions.begin(), positions.end(), 0);
  std::ranges::stable_sort(positions, std::greater(), [&](int64_t position) { return scores[position]; });
  positions.resize(std::min(count, row + 1));
  return positions;
}

Row attended(const Table& x, int64_t row, int64_t count) {
  const std::vector<int64_t> picks = best_positions(x, row, count);
  Row out(kHeads * kValueWidth);
  for (int64_t head = 0; head < kHeads; ++head) {
    Row scores;
    for (const int64_t pick : picks)
      scores.push_back(kScale * dot(x[row], kQueries + head * kKeyWidth, x[pick], kKey, kKeyWidth));
    for (size_t index = 0; const double share : softmax(scores)) {
      const Row& source = x[picks[index++]];
      for (int64_t i = 0; i < kValueWidth; ++i) out[head * kValueWidth + i] += share * source[kValue + i];
    }
  }
  return out;
}

Network picking(int64_t count, CacheType type) {
  GraphBuilder builder;
  const Value x = builder.input(Entry::decode, kWidth);
  const Value picks =
      pick_keys("picks", count, slice(x, 0, kPickKey), slice(x, kPickKey, kPickWidth), slice(x, kWeights, kPickHeads));
  builder.output(attend_to_picks("kv", kScale, slice(x, kQueries, kKey - kQueries), slice(x, kKey, kKeyWidth),
                                 slice(x, kValue, kValueWidth), picks));
  Network network = builder.network();
  network.states[1].key_type = network.states[1].value_type = type;
  return network;
}

Table some_rows(const Table& table, int64_t first, int64_t end) { return {table.begin() + first, table.begin() + end}; }

void check_picking(int64_t count, int64_t length, Precision precision, CacheType type = CacheType::usual) {
  constexpr int64_t kChecked = 20;
  const int64_t start = length - kChecked;
  Random random(count);
  const Table x = ternary_rows(random, length);
  const Table other = ternary_rows(random, 3);
  Table expected;
  for (int64_t row = start; row < length; ++row) expected.push_back(attended(x, row, count));

  const Network network = picking(count, type);
  for (size_t index = 0; index < all_devices().size(); ++index) {
    SCOPED_TRACE(all_devices()[index]->name());
    const Table whole = some_rows(Runner(network, *all_devices()[index], precision).run({x})[0], start, length);
    EXPECT_TRUE(is_near(whole, expected, 1e-5));

    Runner runner(network, *all_devices(2)[index], precision);
    runner.run({other, some_rows(x, 0, start)});
    Table stepped;
    for (int64_t row = start; row < length; ++row) stepped.push_back(runner.run({other, {x[row]}})[1][0]);
    EXPECT_TRUE(same_bits(whole, stepped));
  }
}

TEST(Picking, StartsOnceThereAreMoreKeysThanPicks) { check_picking(70, 80, Precision::automatic); }
TEST(Picking, TakesOneKey) { check_picking(1, 30, Precision::automatic); }
TEST(Picking, TakesAFewOfManyPages) { check_picking(5, 300, Precision::f32); }
TEST(Picking, CopiesCodesWithTheirScales) { check_picking(64, 200, Precision::automatic, CacheType::q8_0); }
TEST(Picking, TakesMoreThanASpan) { check_picking(530, 700, Precision::automatic); }

}  // namespace
}  // namespace inferrel
