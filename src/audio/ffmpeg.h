#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace inferrel {

/// Owns a file descriptor.
class Descriptor {
 public:
  /// Takes the result of a system call, and fails if that did.
  explicit Descriptor(int number);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

Descriptor open_for_reading(const std::filesystem::path& path);
/// A nameless file in memory.
Descriptor memory_file(std::string_view bytes);

/// ffmpeg's name for the container that starts with these bytes, or null unless it is one that we leave to ffmpeg.
const char* ffmpeg_container(std::string_view start);

/// A running `ffmpeg` that turns the first sound track of a file into an AU stream of floats.
///
/// It is handed the open file and told the container. So no name reaches its command line, and no playlist can send it
/// to another file or to the network.
class Ffmpeg {
 public:
  /// `name` is for messages.
  Ffmpeg(const Descriptor& file, const char* container, std::string_view name);
  Ffmpeg(const Ffmpeg&) = delete;
  Ffmpeg& operator=(const Ffmpeg&) = delete;
  ~Ffmpeg();

  int output() const { return output_; }
  /// Waits for it to end, and fails with its own words if it failed.
  void finish();

 private:
  int wait();

  std::string name_;
  Descriptor log_;
  int output_ = -1;
  pid_t process_ = 0;
};

}  // namespace inferrel
