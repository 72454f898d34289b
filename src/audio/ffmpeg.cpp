#include "audio/ffmpeg.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "base/file.h"

namespace inferrel {
namespace {

void check(bool succeeded) {
  if (!succeeded) fail("cannot hand a recording to ffmpeg: {}; try again", last_system_error());
}

/// Without the "[mov @ 0x55d0]" that may start it.
std::string first_line(const Descriptor& log) {
  std::array<char, 300> start{};
  const ssize_t count = pread(log.number(), start.data(), start.size(), 0);
  std::string_view line(start.data(), std::max<ssize_t>(count, 0));
  line = line.substr(0, line.find('\n'));
  if (const size_t end = line.find("] "); line.starts_with('[') && end != line.npos) line.remove_prefix(end + 2);
  return std::string(line);
}

}  // namespace

Descriptor::Descriptor(int number) : number_(number) { check(number >= 0); }
Descriptor::~Descriptor() { close(number_); }

Descriptor open_for_reading(const std::filesystem::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor memory_file(std::string_view bytes) {
  const Descriptor file(memfd_create("recording", MFD_CLOEXEC));
  while (!bytes.empty()) {
    const ssize_t count = write(file.number(), bytes.data(), bytes.size());
    check(count > 0);
    bytes.remove_prefix(count);
  }
  return Descriptor(fcntl(file.number(), F_DUPFD_CLOEXEC, 0));
}

const char* ffmpeg_container(std::string_view start) {
  if (start.size() < 8) return nullptr;
  if (start.substr(4, 4) == "ftyp") return "mov";
  if (start.starts_with("\x1A\x45\xDF\xA3")) return "matroska";
  const bool is_adts = start[0] == '\xFF' && (start[1] & 0xF6) == 0xF0;
  return is_adts ? "aac" : nullptr;
}

Ffmpeg::Ffmpeg(const Descriptor& file, const char* container, std::string_view name)
    : name_(name), log_(memory_file({})) {
  // Through its path, unlike through a pipe, ffmpeg can seek to the table that ends most M4A files.
  const char* const arguments[] = {"ffmpeg",
                                   "-nostdin",
                                   "-v",
                                   "error",
                                   "-protocol_whitelist",
                                   "file",
                                   "-f",
                                   container,
                                   "-i",
                                   "file:/dev/stdin",
                                   "-map",
                                   "0:a:0",
                                   "-map_metadata",
                                   "-1",
                                   "-c:a",
                                   "pcm_f32be",
                                   "-f",
                                   "au",
                                   "pipe:1",
                                   nullptr};
  int ends[2];
  check(pipe2(ends, O_CLOEXEC) == 0);
  const Descriptor written(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file.number(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, written.number(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, log_.number(), STDERR_FILENO);
  const int error = posix_spawnp(&process_, arguments[0], &actions, nullptr, const_cast<char**>(arguments), environ);
  posix_spawn_file_actions_destroy(&actions);
  output_ = ends[0];
  if (error == 0) return;
  close(output_);
  errno = error;
  fail("{} is M4A, AAC or WebM, which needs ffmpeg, and that did not start ({}); install ffmpeg, or convert the file",
       name_, error == ENOENT ? "it is not on the PATH" : last_system_error());
}

Ffmpeg::~Ffmpeg() {
  if (process_ != 0) {
    kill(process_, SIGKILL);
    wait();
  }
}

int Ffmpeg::wait() {
  close(output_);  // so that it cannot be left waiting to write
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  process_ = 0;
  return status;
}

void Ffmpeg::finish() {
  if (wait() == 0) return;
  const std::string reason = first_line(log_);
  fail("ffmpeg cannot decode {} ({}); check that it is whole and has sound", name_,
       reason.empty() ? "it was stopped" : reason);
}

}  // namespace inferrel
