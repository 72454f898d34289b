#include "base/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace inferrel {
namespace {

/// Spins for the microseconds between two operations, then gives the core to whoever wants it.
class Backoff {
 public:
  void wait() {
    if (++spins_ < kSpins) return hwy::Pause();
    if (spins_ == kSpins) since_ = std::chrono::steady_clock::now();
    std::this_thread::yield();
  }

  /// Long enough to bridge the sampling between two tokens.
  bool waited_long() const {
    return spins_ > kSpins && std::chrono::steady_clock::now() - since_ > std::chrono::milliseconds(2);
  }

 private:
  static constexpr int64_t kSpins = 256;
  int64_t spins_ = 0;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  constexpr int kMostThreads = 4096;
  if (threads < 1 || threads > kMostThreads) fail("{} threads cannot be run; give 1 to {}", threads, kMostThreads);
  workers_.reserve(threads - 1);
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error&) {
    stop();
    fail("the system allowed only {} of {} threads; ask for fewer with -t", workers_.size() + 1, threads);
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++wakeups_;
  wakeups_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::share(const Loop& loop) {
  const std::scoped_lock lock(turn_);
  loop_ = loop;
  smallest_.store(loop.pieces.smallest, std::memory_order_relaxed);
  largest_.store(loop.pieces.largest, std::memory_order_relaxed);
  unfinished_.store(loop.count, std::memory_order_relaxed);
  unclaimed_ = loop.count;
  if (sleepers_ > 0) {
    ++wakeups_;
    wakeups_.notify_all();
  }
  take_pieces(0);
  for (Backoff backoff; unfinished_.load(std::memory_order_acquire) > 0;) backoff.wait();
  if (failed_.test()) {
    failed_.clear();
    std::rethrow_exception(std::exchange(error_, nullptr));
  }
}

void ThreadPool::take_pieces(int thread) {
  int64_t left = unclaimed_;
  while (left > 0) {
    const int64_t wanted = std::max(left / (2 * threads_), smallest_.load(std::memory_order_relaxed));
    const int64_t size = std::min({wanted, largest_.load(std::memory_order_relaxed), left});
    if (!unclaimed_.compare_exchange_weak(left, left - size)) continue;
    // The loop cannot end before this piece does, so `loop_` is stable from here on.
    const int64_t begin = loop_.count - left;
    try {
      if (!failed_.test()) loop_.body(loop_.state, begin, begin + size, thread);
    } catch (...) {
      if (!failed_.test_and_set()) error_ = std::current_exception();
    }
    unfinished_.fetch_sub(size, std::memory_order_release);
    left = unclaimed_;
  }
}

void ThreadPool::work(int thread) {
  while (!stopping_) {
    take_pieces(thread);
    Backoff backoff;
    while (unclaimed_.load(std::memory_order_relaxed) == 0 && !backoff.waited_long()) backoff.wait();
    if (unclaimed_ > 0) continue;
    const uint32_t seen = wakeups_;
    ++sleepers_;
    if (unclaimed_ == 0 && !stopping_) wakeups_.wait(seen);
    --sleepers_;
  }
}

}  // namespace inferrel
