#pragma once

#include "architectures/qwen3next.h"

namespace inferrel {

/// Qwen3.5's text model: Qwen3-Next, with a matrix of its own for each projection.
class Qwen35 : public Qwen3Next {
 protected:
  DeltaProjections project_delta(const Scope& layer, Value x) const override;
  void map_delta(FolderView& folder) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
