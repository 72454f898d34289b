#include "audio/encode.h"

#include <cstdio>
#include <sndfile.hh>

#include "base/atomic_file.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// A file in memory, for libsndfile to write.
struct Written {
  std::string bytes;
  sf_count_t position = 0;

  SndfileHandle open(int format, int sample_rate) {
    static SF_VIRTUAL_IO calls{
        .get_filelen = [](void* self) -> sf_count_t { return std::ssize(static_cast<Written*>(self)->bytes); },
        .seek = [](sf_count_t offset, int from, void* self) { return static_cast<Written*>(self)->seek(offset, from); },
        .read = nullptr,
        .write = [](const void* in, sf_count_t count,
                    void* self) { return static_cast<Written*>(self)->put(in, count); },
        .tell = [](void* self) { return static_cast<Written*>(self)->position; }};
    return {calls, this, SFM_WRITE, format, 1, sample_rate};
  }

  sf_count_t seek(sf_count_t offset, int from) {
    return position = offset + (from == SEEK_END ? std::ssize(bytes) : from == SEEK_CUR ? position : 0);
  }

  sf_count_t put(const void* data, sf_count_t count) try {
    bytes.replace(position, count, static_cast<const char*>(data), count);
    position += count;
    return count;
  } catch (const std::exception&) {  // it must not pass through C
    return 0;
  }
};

}  // namespace

void write_wav(const std::filesystem::path& path, std::span<const float> samples, int64_t sample_rate) {
  Written wav;
  {
    SndfileHandle sound = wav.open(SF_FORMAT_WAV | SF_FORMAT_FLOAT, static_cast<int>(sample_rate));
    // That chunk holds the time of writing, so equal sounds would give unequal files.
    if (sound.error() == 0) sound.command(SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
    if (sound.error() != 0 || sound.write(samples.data(), std::ssize(samples)) != std::ssize(samples)) {
      fail("cannot make a WAV file of the sound ({}); check the model's sample rate", sound.strError());
    }
  }
  AtomicFile file(path);
  file.append(wav.bytes);
  file.commit();
}

}  // namespace inferrel
