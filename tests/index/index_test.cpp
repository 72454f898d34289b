#include "index/index.h"

#include <hwy/targets.h>

#include <fstream>

#include "index/codes.h"
#include "support/errors.h"
#include "support/random.h"
#include "support/system.h"

namespace inferrel {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;

auto named(const std::string& name) { return Field(&Hit::name, name); }

class IndexTest : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  /// Two windows, the second of which points along `vector`.
  static Item item(std::string name, std::array<float, 3> vector) {
    return {std::move(name), {{0, 10}, {10, 12.5}}, {0, 0, -1, vector[0], vector[1], vector[2]}};
  }

  std::unique_ptr<Index> created(int64_t width = 3) const {
    auto index = std::make_unique<Index>(path_, Index::Access::create, 2);
    index->declare({"mine", width});
    return index;
  }

  void change(const std::string& sql) const { Database(path_, true).execute(sql); }

  const std::string path_ = unused_path("index_test");
  const Floats x_{1, 0, 0};
};

TEST_F(IndexTest, GivesEachItemOnceWithItsBestWindow) {
  const auto index = created();
  EXPECT_THAT(index->search(x_, 5), IsEmpty());
  index->put(std::vector{item("far", {0, 9, 0}), item("twin", {3, 4, 0}), item("near", {6, 8, 0}), item("0", {})});
  const std::vector<Hit> hits = index->search(Floats{5, 0, 0}, 2);
  ASSERT_THAT(hits, ElementsAre(named("near"), named("twin")));
  EXPECT_NEAR(hits[0].score, 0.6, 3e-4);
  EXPECT_EQ(hits[0].place.start, 10);
  EXPECT_EQ(hits[0].place.end, 12.5);
  EXPECT_EQ(index->search(x_, 100).size(), 4);
  EXPECT_NEAR(cosine(index->whole("far"), Floats{0, 1, -1}), 1, 1e-6);
}

TEST_F(IndexTest, SearchesSeeEveryConnectionsChanges) {
  const auto index = created();
  const std::string odd("'; --\n\xE9\0x", 9);
  index->put(std::vector{item("a", {1, 1, 0}), item(odd, {1, 2, 0})});
  EXPECT_THAT(index->search(x_, 5), ElementsAre(named("a"), named(odd)));
  index->put(std::vector{item("a", {1, 3, 0})});
  EXPECT_THAT(index->search(x_, 5), ElementsAre(named(odd), named("a")));
  Index(path_).remove({&odd, 1});
  EXPECT_THAT(index->search(x_, 5), ElementsAre(named("a")));
  EXPECT_EQ(Database(path_, false).integer("SELECT count(*) FROM windows"), 2);
}

TEST_F(IndexTest, ABadItemLeavesItsWholeBatchOut) {
  const auto index = created();
  EXPECT_THAT(([&] { index->put(std::vector{item("good", {1, 0, 0}), item("bad", {NAN, 0, 0})}); }),
              fails_with("bad", "not finite"));
  EXPECT_THAT(([&] { index->put(std::vector{Item{"short", {{0, 1}}, {1, 2}}}); }), fails_with("short", "3 values"));
  EXPECT_TRUE(index->empty());
  EXPECT_THAT([&] { index->search(Floats(3), 1); }, fails_with("zero"));
  EXPECT_THAT([&] { index->search(Floats(4, 1), 1); }, fails_with("4 values", "mine"));
}

TEST_F(IndexTest, RefusesAnotherModelOnceItHoldsVectors) {
  const auto overtaken = created();
  Index index(path_);
  index.declare({"yours", 3});
  EXPECT_THAT(([&] { overtaken->put(std::vector{item("a", {1, 0, 0})}); }), fails_with("a new model"));
  index.put(std::vector{item("a", {1, 0, 0})});
  EXPECT_THAT([&] { created(); }, fails_with("holds vectors of yours"));
  EXPECT_THAT(([&] { index.amend({"yours", 4}); }), fails_with("3 values"));
}

TEST_F(IndexTest, RefusesWhatItCannotRead) {
  std::ofstream(path_) << "These are my notes, and they are no database at all.";
  EXPECT_THAT([&] { created(); }, fails_with("is not an index"));
  std::filesystem::remove(path_);
  change("CREATE TABLE playlists (name)");
  EXPECT_THAT([&] { created(); }, fails_with("another program's database"));
  std::filesystem::remove(path_);
  created()->put(std::vector{item("a", {1, 0, 0})});
  change("UPDATE windows SET vector = x'00'");
  EXPECT_THAT([&] { Index(path_).search(x_, 1); }, fails_with("damaged"));
  change("UPDATE codes SET codes = x'00'");
  EXPECT_THAT([&] { Index(path_).load(); }, fails_with("damaged"));
  constexpr int kFreePageCount = 36;
  std::fstream(path_, std::ios::in | std::ios::out | std::ios::binary).seekp(kFreePageCount).put('\x7F');
  EXPECT_THAT([&] { Index(path_).load(); }, fails_with("damaged"));
  change("PRAGMA user_version = 99");
  EXPECT_THAT([&] { created(); }, fails_with("format version 99"));
}

/// Vectors that share a direction by `common`, in which one value stands out by `outlier`.
Floats crowded(Random& random, int64_t rows, int64_t width, float common, float outlier) {
  Floats centre = Random(7).floats(width, common);
  centre[0] += outlier;
  Floats values = random.floats(rows * width);
  for (size_t i = 0; i < values.size(); ++i) values[i] += centre[i % width];
  return values;
}

TEST(Codes, BoundEveryCosineOnEveryInstructionSet) {
  constexpr int64_t kRows = 40;
  Random random;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int64_t width : {1, 2, 33, 512, 5000}) {
      for (const auto& [common, outlier] : {std::pair(0.0F, 0.0F), {30, 0}, {1, 100}}) {
        const Floats vectors = crowded(random, kRows, width, common, outlier);
        const auto row = [&](int64_t index) { return std::span(vectors).subspan(index * width, width); };
        std::string codes;
        for (int64_t index = 0; index < kRows; ++index) append_code(row(index), codes);
        CodeTable table(width, kRows, 1);
        ASSERT_TRUE(table.append(codes));
        for (const auto [bound, index] : table.bounds(mean_direction(row(0), width))) {
          ASSERT_GE(bound, cosine(row(0), row(index))) << hwy::TargetName(target) << ' ' << width;
          if (outlier == 0) {
            ASSERT_LT(bound, cosine(row(0), row(index)) + 0.02) << width;
          }
        }
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_F(IndexTest, MissesNothingThatAFullComparisonFinds) {
  constexpr int64_t kWidth = 48;
  Random random;
  for (const auto& [common, outlier] : {std::pair(0.0F, 0.0F), {10, 0}, {1, 50}, {40, 0}}) {
    std::filesystem::remove(path_);
    const auto index = created(kWidth);
    std::vector<Item> items;
    for (int number = 0; number < 1500; ++number) {
      Item& next = items.emplace_back(Item{.name = str("{}", number), .digest = str("{}", number)});
      for (int64_t count = random.between(1, 7); count > 0; --count) next.places.push_back({10.0 * count, 0});
      next.windows = crowded(random, std::ssize(next.places), kWidth, common, outlier);
    }
    index->put(items);
    for (Item& each : items) each = index->with_digest(each.digest).value_or(Item{});
    for (const size_t count : {1, 10, 200}) {
      const Floats query = crowded(random, 1, kWidth, common, outlier);
      std::vector<std::tuple<float, std::string, double>> expected;
      for (const Item& each : items) {
        std::set<std::tuple<float, std::string, double>> windows;
        for (const Place& place : each.places) {
          const auto window = std::span(each.windows).subspan(windows.size() * kWidth, kWidth);
          windows.emplace(-cosine(query, window), each.name, place.start);
        }
        expected.push_back(*windows.begin());
      }
      std::ranges::sort(expected);
      expected.resize(count);
      decltype(expected) found;
      for (const Hit& hit : index->search(query, count)) found.emplace_back(-hit.score, hit.name, hit.place.start);
      EXPECT_EQ(found, expected);
    }
  }
}

}  // namespace
}  // namespace inferrel
