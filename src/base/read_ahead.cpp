#include "base/read_ahead.h"

#include <algorithm>

#include "base/system.h"

namespace inferrel {

// Each job may hold a whole decoded song, so many cores do not get one each.
ReadAhead::ReadAhead() : depth_(std::clamp(usable_cores(), 1, 8)) {}

void ReadAhead::add(std::function<Finish()> prepare) {
  jobs_.push_back(std::async(std::launch::async, std::move(prepare)));
  if (jobs_.size() > depth_) finish_first();
}

void ReadAhead::drain() {
  while (!jobs_.empty()) finish_first();
}

void ReadAhead::finish_first() {
  std::future<Finish> job = std::move(jobs_.front());
  jobs_.pop_front();
  job.get()();
}

}  // namespace inferrel
