#pragma once

#include <deque>
#include <functional>
#include <future>

namespace inferrel {

/// Prepares the next few jobs on other threads, while the calling thread finishes earlier ones in their order.
class ReadAhead {
 public:
  using Finish = std::function<void()>;

  ReadAhead();

  /// Starts `prepare`, whose result runs within a later call or `drain`. What it throws is thrown there too.
  void add(std::function<Finish()> prepare);
  void drain();

 private:
  void finish_first();

  size_t depth_;
  std::deque<std::future<Finish>> jobs_;
};

}  // namespace inferrel
