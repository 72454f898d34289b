#pragma once

#include <string_view>
#include <vector>

#include "architectures/core/folder_view.h"
#include "architectures/core/hearing.h"
#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// What a model can be asked to do.
struct Capabilities {
  bool generate = false;
  bool embed_text = false;
  bool embed_audio = false;
  bool frames = false;      ///< A vector for each moment of a recording.
  bool synthesize = false;  ///< Sound from an audio codec's codes.
  bool rerank = false;
  bool classify = false;
  bool unmask = false;  ///< Text by diffusion: it predicts masked tokens from both sides, and remembers nothing.

  std::vector<std::string_view> names() const;
};

/// Says what a family of models computes, and nothing about how. Subclasses have no state, declare
/// `static constexpr Capabilities kCapabilities` for listings, and are named to REGISTER_ARCHITECTURE. What one model
/// can do follows from the entry points that `build` gives it.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// Shows a Hugging Face folder in GGUF's vocabulary, which is the only one that `build` knows.
  virtual void map_folder(FolderView& folder) const { map_standard(folder); }

  /// Adds a graph for each of the model's entry points.
  virtual void build(GraphBuilder& graph, const Scope& model) const = 0;

  /// For a model with an Entry::audio.
  virtual std::optional<Hearing> hearing(const Scope& /*model*/) const { return {}; }
};

}  // namespace inferrel
