#include "audio/ffmpeg.h"

#include <algorithm>
#include <array>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/platform.h"

namespace inferrel {
namespace {

void check(bool succeeded) {
  if (!succeeded) fail("cannot hand a recording to ffmpeg: {}; try again", last_system_error());
}

/// Without the "[mov @ 0x55d0]" that may start it.
std::string first_line(const Descriptor& log) {
  std::array<char, 300> start{};
  const int64_t count = log.read(0, std::as_writable_bytes(std::span(start)));
  std::string_view line(start.data(), std::max<int64_t>(count, 0));
  line = line.substr(0, line.find_first_of("\r\n"));
  if (const size_t end = line.find("] "); line.starts_with('[') && end != line.npos) line.remove_prefix(end + 2);
  return std::string(line);
}

Process start(const Descriptor& file, const char* container, const Descriptor& log, std::string_view name) try {
  check(static_cast<bool>(file));
  // Through these, unlike through a pipe, ffmpeg can seek to the table that ends most M4A files. "fd" came in ffmpeg 6.
  const char* const protocol = kIsWindows ? "fd" : "file";
  const char* const input = kIsWindows ? "fd:" : "file:/dev/stdin";
  return {{"ffmpeg", "-nostdin", "-v", "error", "-protocol_whitelist", protocol, "-f", container, "-i", input, "-map",
           "0:a:0", "-map_metadata", "-1", "-c:a", "pcm_f32be", "-f", "au", "pipe:1"},
          file,
          log};
} catch (const std::system_error& error) {
  fail("{} is M4A, AAC or WebM, which needs ffmpeg, and that did not start ({}); install ffmpeg, or convert the file",
       name, error.code() == std::errc::no_such_file_or_directory ? "it is not on the PATH" : error.code().message());
}

}  // namespace

Descriptor scratch_file(std::string_view bytes) {
  Descriptor file = Descriptor::scratch();
  check(file && file.write(0, bytes));
  return file;
}

const char* ffmpeg_container(std::string_view start) {
  if (start.size() < 8) return nullptr;
  if (start.substr(4, 4) == "ftyp") return "mov";
  if (start.starts_with("\x1A\x45\xDF\xA3")) return "matroska";
  const bool is_adts = start[0] == '\xFF' && (start[1] & 0xF6) == 0xF0;
  return is_adts ? "aac" : nullptr;
}

Ffmpeg::Ffmpeg(const Descriptor& file, const char* container, std::string_view name)
    : name_(name), log_(scratch_file({})), process_(start(file, container, log_, name)) {}

int64_t Ffmpeg::read(std::span<std::byte> out) const {
  int64_t filled = 0;
  while (filled < std::ssize(out)) {
    const int64_t count = process_.output().read_next(out.subspan(filled));
    if (count <= 0) break;
    filled += count;
  }
  return filled;
}

void Ffmpeg::finish() {
  if (process_.wait()) return;
  const std::string reason = first_line(log_);
  fail("ffmpeg cannot decode {} ({}); check that it is whole and has sound", name_,
       reason.empty() ? "it was stopped" : reason);
}

}  // namespace inferrel
