// Nomic's BERT with a plain MLP, which some layers replace by experts.

#include "architectures/nomic-bert.h"

namespace inferrel {
namespace {

class NomicBertMoe : public NomicBert {
  Value feed_forward(const Scope& layer, Value x) const override {
    if (layer.layer() % layer.size("moe_every_n_layers") != 1) return mlp(layer, x, Activation::gelu);
    const Value routing = route(router_logits(layer, x), routing_rules(layer, {.renormalize = false}));
    const Value up = expert_linear(layer["ffn_up_exps"], x, expert_width(layer), routing);
    const Value hidden = activate(up, activation(layer, Activation::gelu));
    x = mix(expert_linear(layer["ffn_down_exps"], hidden, x.width(), routing), routing);
    // One bias serves all the experts. llama.cpp's converter drops it.
    return layer["ffn_mix"].has("bias") ? x + layer["ffn_mix"].bias({x.width()}) : x;
  }

  void map_folder(FolderView& folder) const override {
    folder.require("moe_normalize_expert_weights", false);
    folder.require("expert_choice_router", false);
    folder.require("num_shared_experts", int64_t{0});
    folder.rename({{"mlp.fc1", "ffn_up"},
                   {"mlp.router.layer", "ffn_gate_inp"},
                   {"mlp.experts.mlp.w1", "ffn_up_exps.weight"},
                   {"mlp.experts.mlp.w2", "ffn_down_exps.weight"},
                   {"mlp.experts.bias", "ffn_mix.bias"}});
    NomicBert::map_folder(folder);
    folder.copy({{"moe_every_n_layers", "moe_every_n_layers"}, {"expert_used_count", "moe_top_k"}});
    const Shape stack{folder.size("num_experts"), folder.size("intermediate_size"), folder.size("hidden_size")};
    folder.transform({"ffn_up_exps", "ffn_down_exps"}, [&](const Tensor& joined) {
      expect_shape(joined, {stack[0] * stack[1], stack[2]});
      return reshape(joined, stack);
    });
    folder.transform({"ffn_down_exps"}, transpose);
  }
};

REGISTER_ARCHITECTURE(NomicBertMoe,
                      {.name = "nomic-bert-moe", .hf = {"NomicBertModel"}, .hf_setting = "moe_every_n_layers"});

}  // namespace
}  // namespace inferrel
