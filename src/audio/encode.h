#pragma once

#include <filesystem>
#include <span>

namespace inferrel {

/// Writes one channel as a WAV file of 32-bit floats, in which loud samples are not clipped.
void write_wav(const std::filesystem::path& path, std::span<const float> samples, int64_t sample_rate);

}  // namespace inferrel
