// Nemotron 3: Nemotron-H with experts that have no gate, and that may work in a narrower space than the model's.

#include "architectures/core/expert_mapping.h"
#include "architectures/nemotron_h.h"

namespace inferrel {
namespace {

class NemotronHMoe : public NemotronH {
  Value feed_forward(const Scope& layer, Value x) const override {
    if (!layer["ffn_gate_inp"].has()) return NemotronH::feed_forward(layer, x);
    const Activation function = activation(layer, Activation::relu_squared);
    const Value routing =
        route(router_logits(layer, x), routing_rules(layer, {.scoring = op::Route::sigmoid, .renormalize = false}));
    const bool narrows = layer.integer("moe_latent_size", 0) != 0;
    const Value input = narrows ? linear(layer["ffn_latent_down"], x, layer.size("moe_latent_size")) : x;
    const Value hidden = activate(expert_linear(layer["ffn_up_exps"], input, expert_width(layer), routing), function);
    const Value routed = mix(expert_linear(layer["ffn_down_exps"], hidden, input.width(), routing), routing);

    const Value shared = linear(layer["ffn_up_shexp"], x, layer.size("expert_shared_feed_forward_length"));
    return (narrows ? linear(layer["ffn_latent_up"], routed, x.width()) : routed) +
           linear(layer["ffn_down_shexp"], activate(shared, function), x.width());
  }

  void map_folder(FolderView& folder) const override {
    assume_sigmoid_router(folder);
    folder.alias({{"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"}});
    folder.rename({{"mixer.fc1_latent_proj", "ffn_latent_down"}, {"mixer.fc2_latent_proj", "ffn_latent_up"}});
    NemotronH::map_folder(folder);
    folder.copy({{"moe_latent_size", "moe_latent_size"}});
  }
};

REGISTER_ARCHITECTURE(NemotronHMoe,
                      {.name = "nemotron_h_moe", .hf = {"NemotronHForCausalLM"}, .hf_setting = "n_routed_experts"});

}  // namespace
}  // namespace inferrel
