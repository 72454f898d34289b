// The limits of a Linux machine or container.

#ifdef __linux__

#include <sched.h>

#include <climits>
#include <fstream>
#include <thread>

#include "base/system.h"
#include "support/errors.h"
#include "support/system.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// A folder that stands for the root of a machine.
class Limits : public ::testing::Test {
 protected:
  void TearDown() override { fs::remove_all(root); }

  void write(const fs::path& path, std::string_view text) const {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }

  fs::path root = unused_path("limits");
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

}  // namespace
}  // namespace inferrel

#endif
