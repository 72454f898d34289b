#include "audio/decode.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>
#include <numeric>
#include <sndfile.hh>

#include "audio/ffmpeg.h"
#include "audio/resample.h"
#include "base/error.h"
#include "base/file.h"

namespace inferrel {
namespace {

/// A file's bytes, wherever they are.
struct Source {
  std::string_view name;
  int64_t size;
  std::function<void(int64_t offset, std::span<std::byte> out)> read;
  std::function<Descriptor()> open;

  std::string peek(int64_t offset, int64_t limit) const {
    std::string bytes(std::clamp<int64_t>(size - offset, 0, limit), '\0');
    if (!bytes.empty()) read(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
  }
};

struct Target {
  int64_t sample_rate;
  double longest_seconds;
};

/// Past the ID3v2 tags that may start a file, and the zeros that some taggers leave after them.
int64_t content_start(const Source& source) {
  constexpr int64_t kHeader = 10;
  constexpr int kHasFooter = 0x10;
  int64_t start = 0;
  for (std::string tag; (tag = source.peek(start, kHeader)).starts_with("ID3") && std::ssize(tag) == kHeader;) {
    int64_t size = 0;
    for (const char seven_bits : tag.substr(6)) size = size << 7 | (seven_bits & 0x7F);
    start += size + (tag[5] & kHasFooter ? 2 : 1) * kHeader;
  }
  if (start == 0) return 0;
  const size_t zeros = source.peek(start, 1 << 16).find_first_not_of('\0');
  return std::min(source.size, start + (zeros == std::string::npos ? 0 : static_cast<int64_t>(zeros)));
}

/// Shows libsndfile a source without its ID3 tags.
class Stream {
 public:
  Stream(const Source& source, int64_t start) : source_(source), start_(start), size_(source.size - start) {
    constexpr int64_t kLastTag = 128;
    const std::string sync = source.peek(start, 2);
    is_mpeg_ = sync.size() == 2 && sync[0] == '\xFF' && (sync[1] & 0xE0) == 0xE0;
    if (is_mpeg_ && size_ >= kLastTag && source.peek(source.size - kLastTag, 3) == "TAG") size_ -= kLastTag;
  }

  SndfileHandle open() {
    static SF_VIRTUAL_IO calls{
        .get_filelen = [](void* self) -> sf_count_t { return static_cast<Stream*>(self)->size_; },
        .seek = [](sf_count_t offset, int from, void* self) { return static_cast<Stream*>(self)->seek(offset, from); },
        .read = [](void* out, sf_count_t count, void* self) { return static_cast<Stream*>(self)->read(out, count); },
        .write = nullptr,
        .tell = [](void* self) -> sf_count_t { return static_cast<Stream*>(self)->position_; }};
    // libsndfile keeps the reason for a refusal in a global.
    static std::mutex opening;
    const std::scoped_lock lock(opening);
    SndfileHandle file(calls, this);
    rethrow();
    if (file.rawHandle()) return file;
    // For a bad MP3 stream, its reason would be that the file does not exist.
    fail("cannot read {} as audio ({}); give a WAV, FLAC, MP3, Ogg, Opus or M4A file", source_.name,
         is_mpeg_ ? "No MP3 frames found." : file.strError());
  }

  /// An error here comes of a last frame that was cut, or of a tag that follows the sound.
  bool is_at_end() const { return size_ - position_ <= size_ / 100; }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  sf_count_t seek(sf_count_t offset, int from) {
    // Told the size of an MP3 file that does not state its length, the decoder guesses that from the first frame's bit
    // rate, and libsndfile stops there, even a tenth of the way in. Told 0, it counts the frames.
    if (is_mpeg_ && from == SEEK_END && offset == 0) return position_ = 0;
    const int64_t base = from == SEEK_END ? size_ : from == SEEK_CUR ? position_ : 0;
    if (offset < -base || offset > INT64_MAX - base) return -1;
    return position_ = base + offset;
  }

  sf_count_t read(void* out, sf_count_t count) {
    count = std::min(count, size_ - position_);
    if (count <= 0) return 0;
    try {
      source_.read(start_ + position_, {static_cast<std::byte*>(out), static_cast<size_t>(count)});
    } catch (...) {  // it must not pass through C
      failure_ = std::current_exception();
      return 0;
    }
    position_ += count;
    return count;
  }

  const Source& source_;
  int64_t start_;
  int64_t size_;
  int64_t position_ = 0;
  bool is_mpeg_;
  std::exception_ptr failure_;
};

/// Shows libsndfile what ffmpeg writes: a file that is longer than any, and is read once from its start.
struct Piped {
  const Ffmpeg& ffmpeg;
  int64_t position = 0;

  SndfileHandle open() {
    static SF_VIRTUAL_IO calls{
        .get_filelen = [](void* /*self*/) -> sf_count_t { return INT64_MAX; },
        .seek = [](sf_count_t offset, int from, void* self) { return static_cast<Piped*>(self)->seek(offset, from); },
        .read = [](void* out, sf_count_t count, void* self) { return static_cast<Piped*>(self)->read(out, count); },
        .write = nullptr,
        .tell = [](void* self) -> sf_count_t { return static_cast<Piped*>(self)->position; }};
    return {calls, this};
  }

  sf_count_t seek(sf_count_t offset, int from) const {
    const bool stays = from == SEEK_SET ? offset == position : from == SEEK_CUR && offset == 0;
    return stays ? position : -1;
  }

  sf_count_t read(void* out, sf_count_t count) {
    count = ffmpeg.read({static_cast<std::byte*>(out), static_cast<size_t>(count)});
    position += count;
    return count;
  }
};

void check_rate(int rate, std::string_view name) {
  if (rate < kLowestSampleRate || rate > kHighestSampleRate) {
    fail("{} claims {} samples a second; give a file with {} to {}", name, rate, kLowestSampleRate, kHighestSampleRate);
  }
}

/// Leaves the result at the start of `frames`.
void average_channels(float* frames, int64_t count, int channels) {
  for (int64_t frame = 0; channels > 1 && frame < count; ++frame) {
    const float* first = frames + frame * channels;
    frames[frame] = std::accumulate(first, first + channels, 0.0F) / static_cast<float>(channels);
  }
}

/// `stream` is null for a pipe.
std::vector<float> read_samples(SndfileHandle& file, const Stream* stream, const Source& source, const Target& target) {
  const std::string_view name = source.name;
  check_rate(file.samplerate(), name);
  const double rate = file.samplerate();
  std::vector<float> samples;
  // Only a hint: a header may promise more than its file holds.
  constexpr double kFewestBytesInSecond = 1000;
  const double plausible = std::min(target.longest_seconds, static_cast<double>(source.size) / kFewestBytesInSecond);
  if (const double seconds = static_cast<double>(file.frames()) / rate; seconds <= plausible) {
    samples.reserve(static_cast<size_t>(std::max(seconds, 0.0) * static_cast<double>(target.sample_rate)) + 2);
  }

  constexpr int64_t kFrames = 4096;
  Resampler resampler(file.samplerate(), target.sample_rate);
  std::vector<float> frames(kFrames * file.channels());
  for (int64_t total = 0, count = 1; count > 0;) {
    count = std::max<int64_t>(file.readf(frames.data(), kFrames), 0);
    total += count;
    const double seconds = static_cast<double>(total) / rate;
    if (stream) stream->rethrow();
    if (stream && file.error() != 0 && !stream->is_at_end()) {
      fail("{} is damaged after about {:.0f} seconds; get another copy", name, seconds);
    }
    if (seconds > target.longest_seconds) {
      fail("{} lasts longer than the limit of {:g} seconds; split it", name, target.longest_seconds);
    }
    average_channels(frames.data(), count, file.channels());
    const std::span<const float> mono(frames.data(), count);
    if (!std::ranges::all_of(mono, [](float sample) { return std::isfinite(sample); })) {
      fail("{} holds samples that are not finite; export it again", name);
    }
    resampler.add(mono, samples);
  }
  resampler.finish(samples);
  return samples;
}

std::vector<float> decode(const Source& source, const Target& target) {
  if (source.size == 0) fail("{} is empty; give a recording", source.name);
  const int64_t start = content_start(source);
  std::vector<float> samples;
  if (const char* container = ffmpeg_container(source.peek(start, 8))) {
    Ffmpeg ffmpeg(source.open(), container, source.name);
    Piped piped{ffmpeg};
    if (SndfileHandle file = piped.open(); file.rawHandle()) {
      samples = read_samples(file, nullptr, source, target);
    }
    ffmpeg.finish();
  } else {
    Stream stream(source, start);
    SndfileHandle file = stream.open();
    samples = read_samples(file, &stream, source, target);
  }
  if (samples.empty()) fail("{} holds no samples; give a recording", source.name);
  return samples;
}

}  // namespace

std::vector<float> read_audio(const std::filesystem::path& path, int64_t sample_rate, double longest_seconds) {
  const File file(path);
  const auto read = [&](int64_t offset, std::span<std::byte> out) { file.read(offset, out); };
  return decode({file.name(), file.size(), read, [&] { return Descriptor::for_reading(path); }},
                {sample_rate, longest_seconds});
}

std::vector<float> decode_audio(std::string_view bytes, std::string_view name, int64_t sample_rate,
                                double longest_seconds) {
  const auto read = [&](int64_t offset, std::span<std::byte> out) {
    std::ranges::copy(std::as_bytes(std::span(bytes)).subspan(offset, out.size()), out.begin());
  };
  return decode({name, std::ssize(bytes), read, [&] { return scratch_file(bytes); }}, {sample_rate, longest_seconds});
}

}  // namespace inferrel
