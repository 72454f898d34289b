#pragma once

#include <filesystem>
#include <vector>

namespace inferrel {

/// A recording's samples, with its channels averaged, at `sample_rate`.
std::vector<float> read_audio(const std::filesystem::path& path, int64_t sample_rate);

}  // namespace inferrel
