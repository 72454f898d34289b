#pragma once

#include <string>
#include <string_view>

#include "base/process.h"

namespace inferrel {

/// A file that holds these bytes, to hand to ffmpeg.
Descriptor scratch_file(std::string_view bytes);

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

  /// Fills `out` from the stream, unless that ends. Returns the count of bytes.
  int64_t read(std::span<std::byte> out) const;
  /// Waits for it to end, and fails with its own words if it failed.
  void finish();

 private:
  std::string name_;
  Descriptor log_;
  Process process_;
};

}  // namespace inferrel
