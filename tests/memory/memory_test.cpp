#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/devices.h"
#include "memory/prefix_cache.h"
#include "support/random.h"

namespace inferrel {
namespace {

constexpr int64_t kDeviceMemory = 1 << 30;

class Memory : public ::testing::Test {
 protected:
  int64_t device_bytes() const { return kDeviceMemory - device->free_memory(); }

  std::shared_ptr<Device> device = open_device({.threads = 1, .memory = kDeviceMemory});
};

TEST_F(Memory, IsTakenAsNeededAndUsedAgain) {
  PagePool pool(*device, 512 << 20);
  EXPECT_EQ(device_bytes(), 0);
  Page page = pool.take(4096);
  const std::byte* address = page.get();
  EXPECT_LE(device_bytes(), 16 << 20);
  EXPECT_EQ(pool.free_bytes(), pool.budget() - 4096);
  page.reset();
  EXPECT_EQ(pool.take(4096).get(), address);
  pool.trim();
  EXPECT_EQ(device_bytes(), 0);
}

TEST_F(Memory, FillsABudgetExactlyWithPagesOfSeveralSizes) {
  PagePool pool(*device, 100 * (1024 + 4096));
  std::vector<Page> pages;
  for (int i = 0; i < 200; ++i) ASSERT_TRUE(pages.emplace_back(pool.take(i % 2 ? 1024 : 4096)));
  EXPECT_FALSE(pool.take(1024));
  EXPECT_LE(device_bytes(), pool.budget() * 18 / 16);
}

TEST_F(Memory, StaysNearItsBudgetWhileSizesComeAndGo) {
  PagePool pool(*device, 1 << 20);
  Random random;
  std::vector<std::pair<Page, int>> pages;
  for (int round = 0; round < 60; ++round) {
    const int64_t bytes = 1024 << (round % 3);
    while (const Page page = pool.take(bytes)) {
      std::memset(page.get(), round, bytes);
      pages.emplace_back(page, round);
    }
    ASSERT_LE(device_bytes(), pool.budget() * 19 / 16);
    for (const auto& [page, mark] : pages) ASSERT_EQ(*page, static_cast<std::byte>(mark));
    std::erase_if(pages, [&](const auto& /*page*/) { return random.between(0, 3) != 0; });
  }
  pages.clear();
  EXPECT_EQ(pool.free_bytes(), pool.budget());
  EXPECT_TRUE(pool.take(pool.budget()));
}

const StateSpec kFull{"full", StateSpec::history, 1, 8, 8};
const StateSpec kWindow{"window", StateSpec::history, 1, 8, 8, 100};
const StateSpec kRecurrent{"recurrent", StateSpec::recurrent, 2, 8, 8};
const StateSpec kEncoded{"encoded", StateSpec::encoded, 2, 8, 8};

/// A pool for a model with these states.
struct States {
  explicit States(std::vector<StateSpec> specs, int64_t budget = 1 << 20)
      : network{.graphs = {}, .states = std::move(specs)}, pool(*device, budget) {}

  SequenceState after(int64_t length) {
    SequenceState state(layout, pool);
    EXPECT_TRUE(state.reserve(length, 0));
    state.advance(length, length);
    state.slide();
    return state;
  }
  int64_t used() const { return pool.budget() - pool.free_bytes(); }

  Network network;
  std::shared_ptr<Device> device = open_device({.threads = 1});
  std::unique_ptr<Program> program = device->load(network, Precision::automatic);
  StateLayout layout{network.states, *program};
  PagePool pool;
};

TEST(SequenceState, HoldsThePagesThatEachKindNeeds) {
  States states({kFull, kWindow, kRecurrent, kEncoded});
  SequenceState state(states.layout, states.pool);
  ASSERT_TRUE(state.reserve(227, 65));
  state.advance(227, 227);
  state.slide();
  const auto held = [&](int index) { return std::ranges::count_if(state.tables()[index], std::identity()); };
  EXPECT_EQ(held(0), 4);
  EXPECT_EQ(held(1), 2);  // the next token reads from position 128 on
  EXPECT_EQ(held(2), 1);
  EXPECT_EQ(held(3), 2);
  EXPECT_NE(states.after(226).tables()[1][1], nullptr);
}

TEST(SequenceState, NeverPassesItsPeak) {
  for (const int64_t step : {1, 29, 64, 200}) {
    States states({kWindow, kRecurrent, kEncoded});
    for (SequenceState state(states.layout, states.pool); state.length() < 2000; state.slide()) {
      ASSERT_TRUE(state.reserve(step, 70));
      ASSERT_LE(states.used(), states.layout.peak_bytes(state.length() + step, step, 70));
      state.advance(step, step);
    }
    EXPECT_EQ(states.used(), 0);
    EXPECT_EQ(states.layout.peak_bytes(1000, step, 70), states.layout.peak_bytes(1000000, step, 70));
  }
}

TEST(SequenceState, TakesNothingBeyondTheBudget) {
  States states({kFull, kRecurrent}, 32 << 10);
  SequenceState state(states.layout, states.pool);
  EXPECT_FALSE(state.reserve(10000, 0));
  EXPECT_EQ(states.used(), 0);
}

TEST(SequenceState, TakesBackATrial) {
  States states({kFull, kRecurrent});
  SequenceState state = states.after(10);
  const std::byte* before = state.tables()[1][0];
  ASSERT_TRUE(state.reserve_on_trial(5, 0));
  EXPECT_NE(state.tables()[1][0], before);
  state.advance(5, 4);
  EXPECT_EQ(state.length(), 10);
  EXPECT_EQ(state.tables()[1][0], before);
  ASSERT_TRUE(state.reserve_on_trial(5, 0));
  state.advance(5, 5);
  EXPECT_EQ(state.length(), 15);
  EXPECT_EQ(states.used(), states.layout.peak_bytes(15, 5, 0));
}

std::vector<Token> counting(Token first, int64_t count, int64_t edited = -1) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  if (edited >= 0) tokens[edited] = 9999;
  return tokens;
}

struct Cached : States {
  explicit Cached(std::vector<StateSpec> specs, int64_t limit = INT64_MAX)
      : States(std::move(specs), 1 << 26), cache(layout, pool, limit) {}

  void keep(Token first, int64_t count) { cache.keep(counting(first, count), after(count), true); }
  int64_t taken(const std::vector<Token>& tokens) { return cache.take(tokens).length(); }

  PrefixCache cache;
};

TEST(PrefixCache, GivesTheLongestStartToTheToken) {
  Cached states({kFull});
  states.keep(0, 70);
  states.keep(0, 200);
  EXPECT_EQ(states.used(), states.layout.peak_bytes(200, 1, 0));
  EXPECT_EQ(states.taken(counting(1, 300)), 0);
  for (const int64_t edited : {0, 1, 63, 64, 150, 199}) EXPECT_EQ(states.taken(counting(0, 300, edited)), edited);
  EXPECT_EQ(states.taken(counting(0, 300)), 200);
}

TEST(PrefixCache, SharesWholePagesAndCopiesTheLast) {
  Cached states({kFull});
  const SequenceState first = states.after(200);
  states.cache.keep(counting(0, 200), first, true);
  SequenceState second = states.cache.take(counting(0, 150));
  ASSERT_TRUE(second.reserve(1, 0));
  EXPECT_EQ(second.tables()[0][1], first.tables()[0][1]);
  EXPECT_NE(second.tables()[0][2], first.tables()[0][2]);
}

TEST(PrefixCache, ResumesAWindowOnlyWhereItsPagesWereKept) {
  Cached states({kFull, kWindow});
  states.keep(0, 300);
  states.keep(0, 900);
  EXPECT_EQ(states.taken(counting(0, 1000, 890)), 890);
  EXPECT_EQ(states.taken(counting(0, 1000, 600)), 300);
  EXPECT_EQ(states.taken(counting(0, 1000, 200)), 0);
  EXPECT_EQ(states.cache.match(counting(0, 1000, 600)).common, 600);
}

TEST(PrefixCache, ResumesARecurrentStateOnlyAtACheckpoint) {
  for (const std::vector<StateSpec>& specs : {std::vector{kFull, kRecurrent}, {kRecurrent}}) {
    Cached states(specs);
    for (const int64_t length : {128, 130, 200}) states.keep(0, length);
    EXPECT_EQ(states.taken(counting(0, 127)), 0);
    EXPECT_EQ(states.taken(counting(0, 129)), 128);
    EXPECT_EQ(states.taken(counting(0, 199)), 130);
    EXPECT_EQ(states.taken(counting(0, 900)), 200);
  }
}

TEST(PrefixCache, DropsWhatWasUsedLongestAgoFromItsEnd) {
  Cached states({kFull}, 1 << 20);
  const int64_t page = states.layout.page_bytes(Part::full);
  for (Token first = 0; first < 1000; ++first) {
    states.keep(first, 100);
    ASSERT_EQ(states.taken(counting(0, 100)), 100);
    ASSERT_LE(states.used(), 1 << 20);
  }
  EXPECT_GT(states.used(), (1 << 20) * 3 / 4);
  EXPECT_EQ(states.taken(counting(1, 100)), 0);
  EXPECT_EQ(states.taken(counting(999, 100)), 100);
  while (states.used() > page) ASSERT_TRUE(states.cache.evict());
  EXPECT_EQ(states.taken(counting(999, 100)), 64);
  EXPECT_TRUE(states.cache.evict());
  EXPECT_FALSE(states.cache.evict());
}

}  // namespace
}  // namespace inferrel
