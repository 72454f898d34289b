#include "base/signals.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "base/posix/pipe.h"

namespace inferrel {
namespace {

/// A handler may do little else than write, and macOS has no unnamed semaphores. Never closed, as a signal may be late.
const Pipe* stop_requests = nullptr;

class PipeSignalBlock {
 public:
  PipeSignalBlock() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &previous_);
  }

  ~PipeSignalBlock() {
    sigset_t pending;
    int taken = 0;
    if (sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE)) sigwait(&pipe_, &taken);
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }

 private:
  sigset_t pipe_;
  sigset_t previous_;
};

}  // namespace

void catch_stop_signals() {
  if (!stop_requests) stop_requests = new Pipe;
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) {
    [[maybe_unused]] const ssize_t written = write(stop_requests->writing.native(), "", 1);
  };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void wait_for_stop_signal() {
  std::byte request[1];
  stop_requests->reading.read_next(request);
}

std::shared_ptr<void> block_pipe_signal() { return std::make_shared<PipeSignalBlock>(); }

}  // namespace inferrel
