#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Nemotron-H, whose every layer is one thing only: Mamba 2, attention without positions, or an MLP without a gate.
class NemotronH : public Decoder {
 protected:
  virtual Value feed_forward(const Scope& layer, Value x) const { return mlp(layer, x, Activation::relu_squared); }
  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
