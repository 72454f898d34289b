#pragma once

#include "architectures/core/encoder.h"

namespace inferrel {

/// Nomic's BERT: RoPE in place of learned positions.
class NomicBert : public Encoder {
 protected:
  virtual Value feed_forward(const Scope& layer, Value x) const;
  Value encode(const Scope& model, Value tokens) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
