#pragma once

#include "loading/model_loader.h"

namespace inferrel {

/// GGUF versions 2 and 3. A split model opens from any of its parts, and then looks as if it had never been split.
class GgufLoader final : public ModelLoader {
 public:
  bool accepts(const std::filesystem::path& path) const override;
  Checkpoint load(const std::filesystem::path& path) const override;
};

}  // namespace inferrel
