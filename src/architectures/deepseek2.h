#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// DeepSeek V2 and V3, and models of their shape: latent attention, and many small experts beside a shared one.
class DeepSeek2 : public Decoder {
 protected:
  /// The second half of a block.
  static Value with_feed_forward(const Scope& layer, Value x);

  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
