#include "threads.h"

#include <ucontext.h>

#include <algorithm>
#include <csetjmp>
#include <cstring>
#include <iostream>
#include <mutex>

#include "backends/cuda/runtime.h"
#include "base/half.h"

namespace inferrel::emulator {
namespace {

constexpr int kMostThreads = 1024;
constexpr size_t kStackBytes = 64 << 10;
constexpr int kGuardBytes = 256;

struct Meeting {
  int expected = 0;
  int arrived = 0;
  int round = 0;
};

struct Thread {
  std::jmp_buf resume;
  std::unique_ptr<char[]> stack;
  const Meeting* meeting = nullptr;  ///< With `round`: what it waits for.
  int round = 0;
  bool done = false;
};

struct Warp {
  Meeting meeting;
  std::array<Offers, 2> offers;  ///< A lane may come to the next meeting while others still read the last.
};

std::array<Thread, kMostThreads> threads;
std::array<Warp, kMostThreads / 32> warps;
Meeting whole_block;
int running = 0;
std::jmp_buf scheduler;
const std::function<void()>* body = nullptr;
alignas(16) std::array<uint8_t, cuda::kMostSharedBytes + kGuardBytes> shared;

/// swapcontext would make a system call each time.
[[gnu::noinline]] void switch_to(std::jmp_buf next, std::jmp_buf own) {
  if (_setjmp(own) == 0) _longjmp(next, 1);
}

void yield() { switch_to(scheduler, threads[running].resume); }

void end_if_all_came(Meeting& meeting) {
  if (meeting.arrived < meeting.expected) return;
  meeting.arrived = 0;
  ++meeting.round;
}

void attend(Meeting& meeting) {
  threads[running].meeting = &meeting;
  threads[running].round = meeting.round;
  ++meeting.arrived;
  end_if_all_came(meeting);
  yield();
}

[[noreturn]] void thread_main() {
  while (true) {
    yield();
    (*body)();
    threads[running].done = true;
    --whole_block.expected;
    end_if_all_came(whole_block);
  }
}

[[gnu::noinline]] void start_thread(Thread& thread) {
  thread.stack = std::make_unique_for_overwrite<char[]>(kStackBytes);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack.get(), 0, kStackBytes};
  makecontext(&context, thread_main, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

/// Whether any of its lanes could run.
bool run_lanes(int warp) {
  bool moved = false;
  for (running = 32 * warp; running < 32 * (warp + 1); ++running) {
    Thread& thread = threads[running];
    if (thread.done || (thread.meeting && thread.meeting->round == thread.round)) continue;
    if (!thread.stack) start_thread(thread);
    thread.meeting = nullptr;
    place.thread = {running % place.block_size.x, running / place.block_size.x, 0};
    place.lane = running % 32;
    switch_to(thread.resume, scheduler);
    moved = true;
  }
  return moved;
}

void run_block(int count, int shared_bytes) {
  std::fill_n(shared.begin(), shared_bytes + kGuardBytes, 0xFF);
  whole_block = {count};
  for (int index = 0; index < count; ++index) threads[index].done = false;
  for (int warp = 0; warp < count / 32; ++warp) warps[warp].meeting = {32};
  while (whole_block.expected > 0) {
    // Each warp goes as far as it can, the last first, so that a missing barrier is likely to show.
    bool moved = false;
    for (int warp = count / 32 - 1; warp >= 0; --warp) {
      while (run_lanes(warp)) moved = true;
    }
    require(moved, "threads wait for others that will not come");
  }
  require(std::count(&shared[shared_bytes], &shared[shared_bytes] + kGuardBytes, 0xFF) == kGuardBytes,
          "a write past the end of shared memory");
}

}  // namespace

Place place;

void require(bool condition, const char* fault) {
  if (condition) return;
  std::cerr << "The emulated GPU met " << fault << '\n';
  std::abort();
}

void* shared_memory() { return shared.data(); }

void run_grid(const std::function<void()>& kernel, dim3 grid, dim3 block, int shared_bytes) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  const int count = block.x * block.y;
  require(grid.x > 0 && grid.y - 1 < 65535 && grid.z - 1 < 65535, "a grid out of range");
  require(count > 0 && count <= kMostThreads && count % 32 == 0 && shared_bytes <= cuda::kMostSharedBytes,
          "a block out of range");
  body = &kernel;
  place.block_size = block;
  for (uint64_t index = 0; index < uint64_t{grid.x} * grid.y * grid.z; ++index) {
    place.block = dim3(index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y);
    run_block(count, shared_bytes);
  }
}

void meet_block() { attend(whole_block); }

const Offers& meet_warp(const Offer& own, void (*settle)(Offers&)) {
  Warp& warp = warps[running / 32];
  Offers& offers = warp.offers[warp.meeting.round % 2];
  offers[place.lane] = own;
  if (settle && warp.meeting.arrived == 31) settle(offers);
  attend(warp.meeting);
  return offers;
}

void multiply_offers(Offers& offers) {
  // The upper rows, the lower rows, and the other matrix's.
  std::array<std::array<float, 8 * 16>, 3> matrices;
  for (int which = 0; which < 3; ++which) {
    std::array<uint16_t, 8 * 16> halves;
    for (int lane = 0; lane < 32; ++lane) std::memcpy(&halves[4 * lane], &offers[lane][which], sizeof(uint64_t));
    for (size_t i = 0; i < halves.size(); ++i) matrices[which][i] = f16_to_float(halves[i]);
  }
  for (int lane = 0; lane < 32; ++lane) {
    std::array<float, 4> sums{};
    for (int k = 0; k < 16; ++k) {
      for (int i = 0; i < 4; ++i)
        sums[i] += matrices[i / 2][lane / 4 * 16 + k] * matrices[2][(lane % 4 * 2 + i % 2) * 16 + k];
    }
    std::memcpy(&offers[lane], &sums, sizeof sums);
  }
}

}  // namespace inferrel::emulator
