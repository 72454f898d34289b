#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

namespace inferrel {

/// Shares loops between the calling thread and workers that sleep when idle.
///
/// A loop ends when its items are done, not when every worker has seen it, so a worker that has lost its core holds up
/// nobody unless it was in the middle of a piece.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return threads_; }

  /// How many items a thread should take at once. Between the two, pieces shrink as the loop runs out. They only tune
  /// the sharing: a body must take a piece of any size.
  struct Pieces {
    int64_t smallest = 1;
    int64_t largest = std::numeric_limits<int64_t>::max();
  };

  /// Calls body(begin, end, thread) on pieces that cover [0, count), and rethrows the first exception.
  /// Loops from several callers take turns; a body must not start another.
  template <class Body>
  void run(int64_t count, Pieces pieces, const Body& body) {
    if (count <= 0) return;
    if (count <= pieces.smallest || threads_ == 1) return body(int64_t{0}, count, 0);
    share({count, pieces, &body, [](const void* state, int64_t begin, int64_t end, int thread) {
             (*static_cast<const Body*>(state))(begin, end, thread);
           }});
  }

 private:
  struct Loop {
    int64_t count;
    Pieces pieces;
    const void* state;
    void (*body)(const void*, int64_t, int64_t, int);
  };

  void stop();
  void share(const Loop& loop);
  void take_pieces(int thread);
  void work(int thread);

  int threads_;
  std::mutex turn_;
  Loop loop_{};
  std::exception_ptr error_;
  std::atomic_flag failed_;
  // Read before a piece is claimed, when `loop_` may be changing.
  std::atomic<int64_t> smallest_{1};
  std::atomic<int64_t> largest_{1};
  alignas(64) std::atomic<int64_t> unclaimed_{0};
  alignas(64) std::atomic<int64_t> unfinished_{0};
  alignas(64) std::atomic<uint32_t> wakeups_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> workers_;
};

}  // namespace inferrel
