#pragma once

#include "architectures/deepseek2.h"

namespace inferrel {

/// DeepSeek V3.2: V3, in which a small indexer picks the keys that each token attends to.
class DeepSeek32 : public DeepSeek2 {
 protected:
  virtual RopePairs indexer_pairs() const { return RopePairs::halves; }
  /// A layer without an indexer takes the picks of the one before.
  virtual bool has_indexer(const Scope& /*layer*/) const { return true; }

  Value run_blocks(const Scope& model, Value tokens) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
