#pragma once

#include "architectures/granite.h"

namespace inferrel {

/// Granite with experts, and in some models a shared one.
class GraniteMoe : public Granite {
 protected:
  Value feed_forward(const Scope& layer, Value x) const override { return mixture_or_mlp(layer, x); }

  void map_folder(FolderView& folder) const override {
    folder.rename({{"block_sparse_moe", "mlp"},
                   {"mlp.router.layer", "mlp.gate"},
                   {"mlp.router", "mlp.gate"},
                   {"mlp.input_linear.weight", "mlp.experts.gate_up_proj"},
                   {"mlp.output_linear.weight", "mlp.experts.down_proj"},
                   {"shared_mlp.output_linear", "ffn_down_shexp"}});
    if (folder.config().integer("shared_intermediate_size", 0) != 0) {
      const int64_t width = folder.size("shared_intermediate_size");
      folder.split_rows("shared_mlp.input_linear", {{"ffn_gate_shexp", width}, {"ffn_up_shexp", width}});
      folder.set("expert_shared_feed_forward_length", width);
    }
    Granite::map_folder(folder);
  }
};

}  // namespace inferrel
