#include "engine/service.h"

#include <algorithm>
#include <utility>

namespace inferrel {

Service::Service(std::unique_ptr<Context> context, const ServiceOptions& options)
    : context_(std::move(context)), queue_limit_(options.queue_limit) {
  context_->report(status_);
  thread_ = std::thread([this] { work(); });
}

std::shared_ptr<Sequence> Service::submit(Request request) {
  // Whoever hears of the end must find the request's place free, and its tokens counted.
  request.on_finish = [this, tell = std::move(request.on_finish)] {
    publish(1);
    if (tell) tell();
  };
  std::shared_ptr<Sequence> sequence = context_->prepare(std::move(request));
  const std::scoped_lock lock(mutex_);
  if (deadline_) throw ServiceStopped("the model is being unloaded; try again");
  if (unfinished_ - parallel() >= queue_limit_) {
    throw QueueFull(str("{} requests are running or waiting already; try again later", unfinished_));
  }
  arrivals_.push_back(sequence);
  ++unfinished_;
  wake_.notify_one();
  return sequence;
}

ContextStatus Service::status() const {
  const std::scoped_lock lock(mutex_);
  ContextStatus status = status_;
  status.waiting = unfinished_ - std::ssize(status.running);
  return status;
}

void Service::shutdown(std::chrono::milliseconds grace) {
  {
    const std::scoped_lock lock(mutex_);
    deadline_ = std::min(deadline_.value_or(Clock::time_point::max()), Clock::now() + grace);
    wake_.notify_one();
  }
  std::call_once(joined_, [&] { thread_.join(); });
}

void Service::publish(int64_t finished) {
  const std::scoped_lock lock(mutex_);
  unfinished_ -= finished;
  context_->report(status_);
}

void Service::work() {
  for (bool has_unsaved = true;;) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return unfinished_ > 0 || has_unsaved || deadline_; });
    for (std::shared_ptr<Sequence>& sequence : arrivals_) context_->start(std::move(sequence));
    arrivals_.clear();
    if (deadline_ && Clock::now() >= *deadline_) context_->cancel_all();
    const bool is_idle = unfinished_ == 0;
    lock.unlock();
    if (!is_idle) {
      context_->step();
      publish(0);
      has_unsaved = true;
    } else if (has_unsaved) {
      has_unsaved = context_->save();
    } else {
      return;
    }
  }
}

}  // namespace inferrel
