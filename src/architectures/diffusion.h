#pragma once

#include "architectures/core/decoder.h"

namespace inferrel {

/// A language model that looks both ways, and predicts the tokens that are masked.
class Diffusion : public Decoder {
 public:
  static constexpr Capabilities kCapabilities{.unmask = true};

 protected:
  /// `map_standard`, and what the driver needs. A model that `shifts_logits` predicts each token from the place before.
  static void map_diffusion(FolderView& folder, bool shifts_logits) {
    folder.assume({{"tie_word_embeddings", false}, {"use_sliding_window", false}});
    folder.require("use_sliding_window", false);
    map_standard(folder);
    folder.set("attention.causal", false);
    folder.set("diffusion.shift_logits", shifts_logits);
    folder.copy({{"tokenizer.ggml.mask_token_id", "mask_token_id"}});
  }
};

}  // namespace inferrel
