#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// Unless `layer_types` says otherwise, a Qwen's window starts at layer `max_window_layers`. Comes before map_standard.
void map_qwen_window(FolderView& folder);

/// Qwen2 and Qwen2.5: Llama with biases on queries, keys and values.
class Qwen2 : public Decoder {
 protected:
  Value block(const Scope& layer, Value x) const override;
  void map_folder(FolderView& folder) const override;
};

}  // namespace inferrel
