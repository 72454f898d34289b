// GroveMoE: Qwen3 with experts, of which each few neighbours share a small one more.

#include "architectures/qwen3moe.h"

namespace inferrel {
namespace {

class GroveMoe : public Qwen3Moe {
  Value routed(const Scope& layer, Value x) const override {
    const Value routing = route(router_logits(layer, x), routing_rules(layer));
    const int64_t members = layer.size("experts_per_group");
    const int64_t used = routing.width() / 2;
    // The half keeps a rounded quotient from falling just short of a whole number.
    const Value groups =
        activate((slice(routing, 0, used) + 0.5) * (1 / static_cast<double>(members)), Activation::floor);
    const Value by_group = concat({groups, slice(routing, used, used)});
    const auto project = [&](std::string_view name, Value input, int64_t width) {
      const int64_t count = ceil_div(layer.size("expert_count"), members);
      return expert_product(input, {layer[name].matrix({count, width, input.width()})}, by_group);
    };
    const int64_t width = layer.size("expert_chunk_feed_forward_length", attention_core(layer).key_width);
    const Value gate = activate(project("ffn_gate_chexps", x, width), activation(layer, Activation::silu));
    const Value small = project("ffn_down_chexps", gate * project("ffn_up_chexps", x, width), x.width());
    return mix(expert_mlp(layer, x, routing), routing) + mix(small, by_group) * layer.number("expert_group_scale");
  }

  void map_folder(FolderView& folder) const override {
    folder.drop({"expert_bias"});  // only training uses it
    folder.rename({{"mlp.chunk_experts", "chunk.experts"}});
    Qwen3Moe::map_folder(folder);
    folder.rename({{"chunk.experts.gate_proj", "ffn_gate_chexps.weight"},
                   {"chunk.experts.up_proj", "ffn_up_chexps.weight"},
                   {"chunk.experts.down_proj", "ffn_down_chexps.weight"}});
    // The model's code fixes these, whatever its settings say.
    folder.set("expert_weights_norm", true);
    folder.set("experts_per_group", int64_t{2});
    folder.set("expert_group_scale", 0.05);
    folder.set("expert_chunk_feed_forward_length", int64_t{128});
  }
};

REGISTER_ARCHITECTURE(GroveMoe,
                      {.name = "grovemoe", .hf = {"GroveMoeForCausalLM", "modeling_grove_moe.GroveMoeForCausalLM"}});

}  // namespace
}  // namespace inferrel
