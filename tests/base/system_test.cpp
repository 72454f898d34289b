// Threads, and the limits of the machine or container.

#include "base/system.h"

#include <sched.h>

#include <chrono>
#include <climits>
#include <ctime>
#include <fstream>

#include "base/pages.h"
#include "base/thread_pool.h"
#include "support/errors.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;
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
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);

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

/// A folder that stands for the root of a machine.
class Limits : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  void write(const fs::path& path, std::string_view text) const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }

  fs::path root = fs::path(::testing::TempDir()) / str("inferrel-limits-{}", getpid());
};

TEST_F(Limits, ReadTheQuotaOfVersion2) {
  EXPECT_EQ(cpu_quota(root), INT_MAX);
  write("proc/self/cgroup", "0::/");
  for (const auto& [text, cores] : {std::pair("250000 100000", 2), {"max 100000", INT_MAX}, {"50000 100000", 1}}) {
    write("sys/fs/cgroup/cpu.max", text);
    EXPECT_EQ(cpu_quota(root), cores) << text;
  }
  EXPECT_EQ(usable_cores(root), 1);
}

TEST_F(Limits, TakeTheTightestQuotaAbove) {
  write("proc/self/cgroup", "0::/pods/pod:7/app");
  write("sys/fs/cgroup/pods/cpu.max", "800000 100000");
  write("sys/fs/cgroup/pods/pod:7/cpu.max", "150000 50000");
  write("sys/fs/cgroup/pods/pod:7/app/cpu.max", "max 100000");
  write("sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(cpu_quota(root), 3);
}

TEST_F(Limits, ReadTheQuotaOfVersion1) {
  // Inside a container the group's own folder is mounted at the top.
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(cpu_quota(root), 2);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(cpu_quota(root), INT_MAX);
}

TEST_F(Limits, CountThePhysicalCoresInTheAffinityMask) {
  cpu_set_t mask;
  ASSERT_EQ(sched_getaffinity(0, sizeof(mask), &mask), 0);
  EXPECT_EQ(usable_cores(root), CPU_COUNT(&mask));
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(usable_cores(root), 1);
  }).join();

  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) write(str("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "0-1023");
  }
  EXPECT_EQ(usable_cores(root), 1);
}

TEST_F(Limits, LeaveTheMemoryThatAContainerHasNotUsed) {
  write("proc/meminfo", "MemTotal:       9000 kB\nMemAvailable:    8000 kB");
  write("proc/self/cgroup", "0::/");
  write("sys/fs/cgroup/memory.max", "max");
  EXPECT_EQ(available_memory(root), 8000 * 1024);
  write("sys/fs/cgroup/memory.max", "5000");
  write("sys/fs/cgroup/memory.stat", "anon 1000\nfile 3000\nshmem 200\nanon_thp 500");
  EXPECT_EQ(available_memory(root), 3800);
  write("sys/fs/cgroup/memory.high", "900");
  EXPECT_EQ(available_memory(root), 0);

  write("proc/self/cgroup", "3:memory:/job");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6000");
  write("sys/fs/cgroup/memory/job/memory.stat", "rss 400\nshmem 50\ntotal_cache 3000\ntotal_rss 1000\ntotal_shmem 100");
  EXPECT_EQ(available_memory(root), 4900);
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
