#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Attention and then a gated MLP, or experts, each after an RMS norm.
Value llama_block(const Scope& layer, Value x, const AttentionOptions& options);

class Llama : public Decoder {
 protected:
  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
