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
    state.advance(length);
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
  state.advance(227);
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
    for (SequenceState state(states.layout, states.pool); state.length() < 2000; state.advance(step)) {
      ASSERT_TRUE(state.reserve(step, 70));
      ASSERT_LE(states.used(), states.layout.peak_bytes(state.length() + step, step, 70));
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

TEST(SequenceState, SharesOnlyWholePagesThatItStillHas) {
  States full({kFull});
  const SequenceState state = full.after(200);
  EXPECT_EQ(state.shareable(63), 0);
  EXPECT_EQ(state.shareable(191), 128);
  EXPECT_EQ(state.shareable(1000), 192);
  const int64_t used = full.used();
  SequenceState start = state.prefix(128);
  EXPECT_EQ(full.used(), used);
  ASSERT_TRUE(start.reserve(1, 0));
  EXPECT_EQ(start.tables()[0][1], state.tables()[0][1]);
  EXPECT_NE(start.tables()[0][2], state.tables()[0][2]);

  States window({kFull, kWindow});
  EXPECT_EQ(window.after(280).shareable(270), 256);
  EXPECT_EQ(window.after(280).shareable(250), 0);
  EXPECT_EQ(States({kFull, kRecurrent}).after(200).shareable(128), 0);
}

std::vector<Token> counting(Token first, int64_t count) {
  std::vector<Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

int64_t taken(PrefixCache& cache, const std::vector<Token>& tokens) {
  const std::optional<SequenceState> state = cache.take(tokens);
  return state ? state->length() : 0;
}

TEST(PrefixCache, GivesTheLongestStart) {
  States states({kFull});
  PrefixCache cache;
  cache.keep(counting(0, 200), states.after(200));
  cache.keep(counting(0, 70), states.after(70));
  EXPECT_EQ(taken(cache, counting(1, 300)), 0);
  std::vector<Token> edited = counting(0, 300);
  edited[150] = 0;
  EXPECT_EQ(taken(cache, edited), 128);
  EXPECT_EQ(taken(cache, counting(0, 300)), 200);
  EXPECT_EQ(taken(cache, counting(0, 300)), 70);
  EXPECT_EQ(states.used(), 0);
}

TEST(PrefixCache, GivesARecurrentStateOnlyToItsContinuation) {
  States states({kFull, kRecurrent});
  PrefixCache cache;
  cache.keep(counting(0, 200), states.after(200));
  EXPECT_EQ(taken(cache, counting(0, 199)), 0);
  EXPECT_EQ(taken(cache, counting(0, 200)), 200);
}

TEST(PrefixCache, DropsTheOldestFirst) {
  States states({kFull});
  PrefixCache cache;
  for (Token first = 0; first < 100; ++first) cache.keep(counting(first, 10), states.after(10));
  EXPECT_EQ(taken(cache, counting(0, 10)), 0);
  EXPECT_TRUE(cache.evict());
  EXPECT_EQ(taken(cache, counting(99, 10)), 10);
  while (cache.evict()) continue;
  EXPECT_EQ(states.used(), 0);
}

}  // namespace
}  // namespace inferrel
