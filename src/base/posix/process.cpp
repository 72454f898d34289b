#include "base/process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include "base/posix/pipe.h"
#include "base/posix/uninterrupted.h"
#include "base/posix/variables.h"

namespace inferrel {

Process::Process(const std::vector<std::string>& arguments, const Descriptor& input, const Descriptor& errors) {
  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) words.push_back(const_cast<char*>(argument.c_str()));
  words.push_back(nullptr);

  Pipe pipe;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.native(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, pipe.writing.native(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.native(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
#ifdef __APPLE__
  // Another thread's pipe may not yet be marked to close, and would never end while this program held it.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_CLOEXEC_DEFAULT);
#endif
  pid_t id = 0;
  const int error = posix_spawnp(&id, words[0], &actions, &attributes, words.data(), all_variables());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  running_ = id;
  output_ = std::move(pipe.reading);
}

Process::~Process() {
  if (running_ == 0) return;
  kill(running_, SIGKILL);
  wait();
}

bool Process::wait() {
  output_ = {};
  int status = 0;
  uninterrupted([&] { return waitpid(running_, &status, 0); });
  running_ = 0;
  return status == 0;
}

}  // namespace inferrel
