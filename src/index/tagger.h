#pragma once

#include "index/file_embedder.h"

namespace inferrel {

/// The labels of a file with one on each line. Blank lines, comments, and a spreadsheet's quotes and empty cells
/// are dropped. A file that seems to hold several on a line is refused. `name` is for messages.
std::vector<std::string> parse_labels(std::string_view text, const std::filesystem::path& name);

struct Tag {
  std::string label;
  float score;  ///< The cosine.
  /// Its share among the labels, if the model has learnt a scale for that.
  std::optional<float> probability;
};

/// Scores vectors against labels.
class Tagger {
 public:
  /// Each label is embedded in place of the "{}" of `pattern`. Repeats count once.
  Tagger(FileEmbedder& embedder, std::span<const std::string> labels, std::string_view pattern = "{}");

  /// Best first.
  std::vector<Tag> tags(std::span<const float> vector) const;

 private:
  std::vector<std::string> labels_;
  std::vector<std::vector<float>> vectors_;
  double logit_scale_;
};

}  // namespace inferrel
