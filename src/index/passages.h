#pragma once

#include <functional>
#include <string_view>
#include <vector>

namespace inferrel {

struct Passage {
  std::string_view text;
  int64_t first_line;  ///< From 1.
  int64_t last_line;
};

/// Cuts UTF-8 text into passages of at most `most_bytes`, and shorter until `fits` takes them. A passage ends between
/// paragraphs, sentences, lines or words if it can, in that order. Only white space is left out.
std::vector<Passage> split_passages(std::string_view text, size_t most_bytes,
                                    const std::function<bool(std::string_view)>& fits);

}  // namespace inferrel
