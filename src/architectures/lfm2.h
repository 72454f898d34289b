#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Liquid's LFM2: gated short convolutions in most layers, and attention in the rest.
class Lfm2 : public Decoder {
 protected:
  Value block(const Scope& layer, Value x) const override;
  Value final_norm(const Scope& model, Value x) const override { return rms_norm(model["token_embd_norm"], x); }
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
