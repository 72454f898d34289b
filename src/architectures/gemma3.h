#pragma once

#include "architectures/gemma_family.h"

namespace inferrel {

/// Gemma 3's text model: norms on both sides of each branch, and five sliding layers to each full one.
class Gemma3 : public GemmaFamily {
 protected:
  virtual bool is_causal() const { return true; }
  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
