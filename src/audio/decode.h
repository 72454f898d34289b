#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace inferrel {

/// In seconds. Its samples take 2.8 GB at 48 kHz.
inline constexpr double kLongestRecording = 4 * 3600;

// A lower rate would multiply a small file's size many times over, and a higher one the work for a second of sound.
inline constexpr int kLowestSampleRate = 1000;
inline constexpr int kHighestSampleRate = 768000;

/// A recording's samples, with its channels averaged, at `sample_rate`. Its content decides the format, never its name.
/// A file that was cut short gives the sound that it holds. One that is empty, damaged or too long fails.
std::vector<float> read_audio(const std::filesystem::path& path, int64_t sample_rate,
                              double longest_seconds = kLongestRecording);

/// The same for a file's bytes. `name` is for messages. Decoding stops as soon as it passes the limit.
std::vector<float> decode_audio(std::string_view bytes, std::string_view name, int64_t sample_rate,
                                double longest_seconds = kLongestRecording);

}  // namespace inferrel
