#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Hunyuan: Llama with a norm on each head's queries and keys after RoPE.
class Hunyuan : public Decoder {
 protected:
  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
