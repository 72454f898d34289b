// Granite 4 and Bamba: Granite, with or without experts, in which most layers have Mamba 2 in place of attention.

#include <algorithm>
#include <cmath>

#include "architectures/core/folder_settings.h"
#include "architectures/core/state_space_mapping.h"
#include "architectures/granitemoe.h"
#include "base/error.h"
#include "layers/state_space.h"

namespace inferrel {
namespace {

/// Bamba lists the layers that attend, and Granite the type of each.
Metadata::Integers attention_layers(FolderView& folder) {
  Metadata::Integers numbers = folder.config().integers("attn_layer_indices");
  folder.alias({{"layer_types", "layers_block_type"}});
  for (int64_t layer = 0; const std::string& type : folder.config().strings("layer_types")) {
    if (type == "attention" || type == "full_attention") {
      numbers.push_back(layer);
    } else if (type != "mamba" && type != "linear_attention") {
      fail("layers of type \"{}\" are not supported; this variant of the model cannot be run", type);
    }
    ++layer;
  }
  folder.forget("layer_types");
  return numbers;
}

/// Without experts, the shared one is an ordinary MLP.
void adopt_shared_expert(FolderView& folder) {
  const int64_t width = folder.size("shared_intermediate_size");
  folder.split_rows("shared_mlp.input_linear", {{"ffn_gate", width}, {"ffn_up", width}});
  folder.rename({{"shared_mlp.output_linear", "ffn_down"}});
  folder.alias({{"intermediate_size", "shared_intermediate_size"}});
  folder.forget("shared_intermediate_size");
  folder.forget("num_experts_per_tok");
}

class GraniteHybrid : public GraniteMoe {
  Value mixer(const Scope& layer, Value x) const override {
    return attends(layer) ? Granite::mixer(layer, x) : state_space_by_head(layer, x);
  }

  void map_folder(FolderView& folder) const override {
    const Metadata& config = folder.config();
    const bool is_bamba = names_class(folder, "Bamba");
    if (is_bamba) {
      folder.assume({{"partial_rotary_factor", 0.5}, {"attention_multiplier", 1 / std::sqrt(head_width(folder))}});
      folder.rename({{"feed_forward", "mlp"}, {"pre_ff_layernorm", "ffn_norm"}, {"final_layernorm", "output_norm"}});
    } else if (config.integer("num_local_experts") == 0) {
      adopt_shared_expert(folder);
    }
    folder.require("hidden_act", "silu");
    const Metadata::Integers attending = attention_layers(folder);
    map_state_space_heads(folder, "mamba");
    GraniteMoe::map_folder(folder);
    mark_attention_layers(folder, [&](int64_t layer) { return std::ranges::count(attending, layer) > 0; });
    folder.set("rope.scaling.finetuned", is_bamba || config.string("position_embedding_type", "") == "rope");
  }
};

REGISTER_ARCHITECTURE(GraniteHybrid,
                      {.name = "granitehybrid", .hf = {"GraniteMoeHybridForCausalLM", "BambaForCausalLM"}});

}  // namespace
}  // namespace inferrel
