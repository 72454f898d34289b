#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Qwen3-Next: three layers of gated delta rule to each of gated attention, all followed by experts.
class Qwen3Next : public Decoder {
 protected:
  /// What the delta rule makes of a layer's input, before any convolution or activation.
  struct DeltaProjections {
    Value qkv, gate, step, beta;
    bool cycles;  ///< The value heads cycle through the key heads, or else those of each stand together.
  };

  virtual DeltaProjections project_delta(const Scope& layer, Value x) const;
  /// Gives those projections their GGUF names and order.
  virtual void map_delta(FolderView& folder) const;

  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;

 private:
  Value delta_net(const Scope& layer, Value x) const;
};

}  // namespace inferrel
