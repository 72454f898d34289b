// Threads, cores and memory.

#include "base/system.h"

#include <chrono>
#include <ctime>

#include "base/pages.h"
#include "base/platform.h"
#include "base/thread_pool.h"
#include "support/errors.h"

namespace inferrel {
namespace {

using namespace std::chrono_literals;

void expect_each_item_once(ThreadPool& pool, int64_t count, ThreadPool::Pieces pieces) {
  std::vector<int> visits(count);
  std::vector<std::atomic_flag> busy(pool.threads());
  pool.run(count, pieces, [&](int64_t begin, int64_t end, int thread) {
    EXPECT_FALSE(busy.at(thread).test_and_set()) << "two threads have one number";
    for (int64_t item = begin; item < end; ++item) ++visits.at(item);
    busy.at(thread).clear();
  });
  EXPECT_EQ(visits, std::vector<int>(count, 1));
}

TEST(ThreadPool, CoversEachItemOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 300; ++count) {
      expect_each_item_once(pool, count, {1 + count % 7, count % 3 ? 1000 : 7});
    }
  }
}

TEST(ThreadPool, TakesLoopsFromSeveralCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int count = 0; count < 200; ++count) expect_each_item_once(pool, count, {});
  };
  const std::jthread other(call);
  call();
}

TEST(ThreadPool, RethrowsAndCarriesOn) {
  ThreadPool pool(3);
  const auto body = [](int64_t begin, int64_t end, int /*thread*/) {
    if (begin <= 77 && 77 < end) fail("item 77");
  };
  EXPECT_THAT([&] { pool.run(100, {}, body); }, fails_with("item 77"));
  expect_each_item_once(pool, 100, {});
}

TEST(ThreadPool, SleepsWhenIdleAndWakes) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(50ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(100ms);
  // On Windows, that clock counts the time of day.
  EXPECT_TRUE(kIsWindows || std::clock() - before < CLOCKS_PER_SEC / 100);

  // Each item waits for the others, so only three threads at once can finish in time.
  std::atomic<int> arrived = 0;
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  pool.run(3, {.largest = 1}, [&](int64_t /*begin*/, int64_t /*end*/, int /*thread*/) {
    for (++arrived; arrived < 3 && std::chrono::steady_clock::now() < deadline;) std::this_thread::sleep_for(1ms);
    EXPECT_EQ(arrived, 3);
  });
}

TEST(ThreadPool, RefusesAnAbsurdCount) {
  EXPECT_THAT([] { ThreadPool{0}; }, fails_with("0 threads"));
  EXPECT_THAT([] { ThreadPool{1000000}; }, fails_with("1000000 threads"));
}

TEST(Machine, HasCoresMemoryAndAName) {
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
  EXPECT_GT(available_memory(), 16 << 20);
  EXPECT_LT(available_memory(), int64_t{1} << 50);
  EXPECT_NE(processor_name(), "");
}

TEST(Pages, StartZeroedOnAHugePage) {
  constexpr int64_t kBytes = (3 << 20) + 5;
  const std::shared_ptr<std::byte> pages = allocate_pages(kBytes);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(pages.get()) % (2 << 20), 0);
  EXPECT_EQ(std::count(pages.get(), pages.get() + kBytes, std::byte{}), kBytes);
  EXPECT_THAT([] { allocate_pages(int64_t{1} << 60); }, fails_with("refused", "GiB"));
}

}  // namespace
}  // namespace inferrel
