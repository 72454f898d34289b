// Refact: Llama with ALiBi in place of RoPE, and one head of keys and values.

#include "architectures/core/decoder.h"
#include "architectures/core/gpt_mapping.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// Replaces each layer's weight `joined` by its two halves.
void split_in_halves(FolderView& folder, std::string_view joined, std::string_view first, std::string_view second) {
  Checkpoint::Tensors& tensors = folder.tensors();
  for (int64_t layer = 0; layer < std::min(folder.size("num_hidden_layers"), kMostLayers); ++layer) {
    const auto name = [&](std::string_view module) { return str("blk.{}.{}.weight", layer, module); };
    const auto found = tensors.find(name(joined));
    // A tensor of another shape is left for the contract to report.
    if (found == tensors.end() || found->second.shape.size() != 2 || found->second.shape[0] % 2 != 0) continue;
    const Matrix both{name(joined), tensors.extract(found).mapped()};
    tensors[name(first)] = rows_of(both, 0, both.outputs() / 2).tensor;
    tensors[name(second)] = rows_of(both, both.outputs() / 2, both.outputs() / 2).tensor;
  }
}

class Refact : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    x += attention(layer, rms_norm(layer["attn_norm"], x), {.alibi = 8});
    return x + gated_mlp(layer, rms_norm(layer["ffn_norm"], x), Activation::silu);
  }

  void map_folder(FolderView& folder) const override {
    constexpr int64_t kMultiple = 256;
    const int64_t inner = (8 * folder.size("n_embd") / 3 + kMultiple - 1) / kMultiple * kMultiple;
    folder.assume({{"intermediate_size", inner}, {"num_key_value_heads", 1}});
    folder.alias({{"rms_norm_eps", "layer_norm_epsilon"}});
    folder.rename({{"attn.q", "attn_q"}});
    map_gpt(folder);
    folder.set("inferrel.activation", "silu");  // whatever the settings say
    split_in_halves(folder, "attn.kv", "attn_k", "attn_v");
    split_in_halves(folder, "ffn_up", "ffn_gate", "ffn_up");
  }
};

REGISTER_ARCHITECTURE(Refact, {.name = "refact", .hf = {"GPTRefactForCausalLM"}});

}  // namespace
}  // namespace inferrel
