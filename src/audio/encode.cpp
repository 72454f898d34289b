#include "audio/encode.h"

#include <sndfile.hh>

#include "base/error.h"

namespace inferrel {

void write_wav(const std::filesystem::path& path, std::span<const float> samples, int64_t sample_rate) {
  SndfileHandle file(path.c_str(), SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, 1, static_cast<int>(sample_rate));
  // That chunk holds the time of writing, so equal sounds would give unequal files.
  if (file.error() == 0) file.command(SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);
  if (file.error() != 0 || file.write(samples.data(), std::ssize(samples)) != std::ssize(samples)) {
    fail("cannot write {} ({}); choose another path", path.string(), file.strError());
  }
}

}  // namespace inferrel
