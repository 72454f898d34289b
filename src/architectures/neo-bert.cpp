// NeoBERT: Llama looking both ways, with its projections fused.

#include "architectures/core/encoder.h"
#include "architectures/core/gpt_mapping.h"
#include "architectures/llama.h"

namespace inferrel {
namespace {

class NeoBert : public Encoder {
  Value encode(const Scope& model, Value tokens) const override {
    Value x = token_embedding(model, tokens);
    for (const Scope& layer : model.layers())
      x = llama_block(layer, x, {.rope = RopePairs::neighbours, .causal = false});
    return rms_norm(model["enc.output_norm"], x);
  }

  Value summarize(const Scope& model, Value x) const override {
    return activate(linear(model["cls"], pool(x, Pooling::cls), x.width()), Activation::tanh);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"norm_eps", 1e-6}, {"max_length", 1024}});
    folder.alias({{"rms_norm_eps", "norm_eps"}, {"max_position_embeddings", "max_length"}});
    folder.forget("hidden_act");  // the class has only SwiGLU
    folder.drop({"^decoder"});
    folder.rename({{"^model", ""},
                   {"^encoder", "token_embd"},
                   {"^transformer_encoder", "blk"},
                   {"attention_norm", "attn_norm"},
                   {"qkv", "attn_qkv"},
                   {"wo", "attn_output"},
                   {"ffn.w12", "ffn_up"},
                   {"ffn.w3", "ffn_down"},
                   {"^layer_norm", "enc.output_norm"},
                   {"^dense", "cls"},
                   {"^classifier", "cls.output"}});
    const bool has_pooling = folder.config().contains("modules.1.type");
    if (!has_pooling) folder.set("pooling_type", static_cast<int64_t>(Pooling::cls));  // as its authors advise
    map_standard(folder);
    ungroup_qkv(folder);
    folder.set("attention.causal", false);
    folder.set("feed_forward_length", (2 * folder.size("intermediate_size") / 3 + 7) / 8 * 8);
  }
};

REGISTER_ARCHITECTURE(NeoBert,
                      {.name = "neo-bert", .hf = {"NeoBERT", "NeoBERTLMHead", "NeoBERTForSequenceClassification"}});

}  // namespace
}  // namespace inferrel
