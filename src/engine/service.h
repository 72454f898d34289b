#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/context.h"

namespace inferrel {

/// Too many requests wait already. The same request may succeed later.
class QueueFull : public Error {
 public:
  using Error::Error;
};

/// The service is shutting down.
class ServiceStopped : public Error {
 public:
  using Error::Error;
};

struct ServiceOptions {
  int64_t queue_limit = 256;  ///< Requests that may wait, beyond the Context::parallel() that run.
};

/// Runs a Context on a thread of its own. Any thread may call any member; requests' callbacks run on the service's
/// thread, and must not call shutdown().
class Service {
 public:
  explicit Service(std::unique_ptr<Context> context, const ServiceOptions& options = {});
  ~Service() { shutdown(); }

  const Model& model() const { return context_->model(); }
  int64_t length() const { return context_->length(); }
  int64_t parallel() const { return context_->parallel(); }

  /// Queues a request, whose callbacks may run before this returns. If it throws, none will: PromptTooLong, QueueFull,
  /// ServiceStopped, or Error for a request that can never be served. See Sequence for cancel() and wait().
  std::shared_ptr<Sequence> submit(Request request);

  /// As of the last step, so it never waits for one. A request is counted as done before its on_finish runs.
  ContextStatus status() const;

  /// Refuses new requests, gives the others `grace` to finish, cancels the rest, and saves the cache. When it returns,
  /// every on_finish has run.
  void shutdown(std::chrono::milliseconds grace = {});

 private:
  using Clock = std::chrono::steady_clock;

  void work();
  void publish(int64_t finished);

  std::unique_ptr<Context> context_;
  int64_t queue_limit_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::shared_ptr<Sequence>> arrivals_;
  int64_t unfinished_ = 0;
  std::optional<Clock::time_point> deadline_;  ///< Set by shutdown().
  ContextStatus status_;
  std::once_flag joined_;
  std::thread thread_;
};

}  // namespace inferrel
