#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "server/failure.h"

namespace inferrel::server {

/// The client on whose behalf a thread waits.
class Caller {
 public:
  /// The status, as nginx has it, of a reply that nobody will read.
  static constexpr int kGone = 499;

  Caller(std::function<bool()> has_left, const std::atomic<bool>& server_ending)
      : has_left_(std::move(has_left)), server_ending_(&server_ending) {}

  /// Throws a Failure if the work is no longer wanted.
  void check() const {
    if (*server_ending_) throw Failure(503, "the server is shutting down; send the request again later");
    if (has_left_()) throw Failure(kGone, "the client has left");
  }

  /// Waits until `done` holds, unless `check` throws first.
  void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock, const auto& done) const {
    while (!changed.wait_for(lock, kCheckInterval, done)) {
      // A check may be slow, and the model's thread needs the lock.
      lock.unlock();
      try {
        check();
      } catch (...) {
        lock.lock();
        throw;
      }
      lock.lock();
    }
  }

 private:
  static constexpr std::chrono::milliseconds kCheckInterval{40};

  std::function<bool()> has_left_;
  const std::atomic<bool>* server_ending_;
};

}  // namespace inferrel::server
