#pragma once

// What the audio models share.

#include "architectures/core/registry.h"
#include "layers/layers.h"

namespace inferrel {

/// The licence of most music models' weights, which their folders do not state.
inline constexpr const char* kNoncommercialLicence = "cc-by-nc-4.0";

/// A model that gives a vector for each moment of a recording, from any of its layers.
class FrameModel : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_audio = true, .frames = true};

  void build(GraphBuilder& graph, const Scope& model) const override;

 protected:
  /// The frames before the first layer, and after each.
  virtual std::vector<Value> hidden_states(GraphBuilder& graph, const Scope& model) const = 0;
};

/// The model's `sample_rate`. Every recording is resampled to it, so it must be one that sound can have.
inline int64_t sample_rate_of(const Scope& model) { return model.size("sample_rate", {}, 384000); }

/// A positive setting in seconds, as a number of samples.
int64_t duration_in_samples(const Scope& model, std::string_view key, int64_t sample_rate, double usual);

/// Scales each run of `span` columns, or the whole row, to length 1.
Value unit_length(Value x, int64_t span = 0);

/// A batch norm as it acts once trained: x * scales + offsets.
struct Affine {
  Floats scales;
  Floats offsets;
};

Affine take_batch_norm(FolderView& folder, const std::string& module, int64_t width);

}  // namespace inferrel
