// QRWKV-6: Qwen2 with gated linear attention, fed by RWKV-6's blends, in place of its attention.

#include <cmath>

#include "architectures/core/decoder.h"
#include "architectures/core/rwkv_mapping.h"
#include "layers/time_mix.h"

namespace inferrel {
namespace {

Value time_mix(const Scope& layer, Value x) {
  constexpr float kLowestLogDecay = -5;
  const int64_t heads = time_mix_heads(layer, x);
  const int64_t head_width = x.width() / heads;
  const int64_t kv_heads = layer.divisor("attention.head_count_kv", heads, "the number of heads", heads);
  const auto [queries, keys, values, gate, log_decay] = project_dynamic_blends(layer, x, kv_heads * head_width);
  const auto for_all_heads = [&](Value shared) { return repeat(shared, head_width, heads / kv_heads); };
  const Value decay = activate(clamp(log_decay, kLowestLogDecay, 0), Activation::exp);
  // A row of the state takes in as much as it forgets.
  const Value mixed = recurrence(layer["wkv"].name(), {heads, heads},
                                 {queries * (1 / std::sqrt(head_width)), for_all_heads(keys) * (decay * -1.0 + 1.0),
                                  for_all_heads(values), decay});
  return linear(layer["time_mix_output"], mixed * activate(gate, Activation::sigmoid), x.width());
}

class Rwkv6Qwen2 : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += time_mix(layer, rms_norm(layer["attn_norm"], x));
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    for (const char* key : {"use_rope", "groupnorm_att"}) folder.require(key, false);
    for (const char* key : {"use_tokenshift", "balance_state"}) folder.require(key, true);
    folder.require("gate_rank_type", int64_t{1});
    folder.assume({{"head_size", folder.size("hidden_size") / folder.size("num_attention_heads")}});
    folder.rename({{"self_attn", "attention"},
                   {"q_proj", "receptance"},
                   {"k_proj", "key"},
                   {"v_proj", "value"},
                   {"o_proj", "output"}});
    map_rwkv6(folder, "rkvwg");
    folder.set("token_shift_count", int64_t{1});
  }
};

REGISTER_ARCHITECTURE(Rwkv6Qwen2, {.name = "rwkv6qwen2", .hf = {"RWKV6Qwen2ForCausalLM"}});

}  // namespace
}  // namespace inferrel
