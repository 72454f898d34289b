// jina-embeddings-v3: XLM-R with RoPE. It runs without its adapters for tasks, as it does when no task is named.

#include "architectures/nomic-bert.h"

namespace inferrel {
namespace {

class JinaBertV3 : public NomicBert {
  Value feed_forward(const Scope& layer, Value x) const override { return mlp(layer, x, Activation::gelu); }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"rope_theta", 20000.0}, {"layer_norm_eps", 1e-5}, {"type_vocab_size", 1}});
    folder.drop({"lora_A", "lora_B", "token_type_ids"});
    folder.rename({{"^roberta", ""},
                   {"parametrizations.weight.original", "weight"},
                   {"mixer", "attn"},
                   {"mlp.fc1", "ffn_up"},
                   {"post_attention_layernorm", "attn_output_norm"},
                   {"post_mlp_layernorm", "layer_output_norm"}});
    NomicBert::map_folder(folder);
  }
};

REGISTER_ARCHITECTURE(JinaBertV3, {.name = "jina-bert-v3",
                                   .hf = {"JinaEmbeddingsV3Model", "JinaEmbeddingsV3ForMaskedLM",
                                          "JinaEmbeddingsV3ForSequenceClassification", "XLMRobertaModel"},
                                   .hf_setting = "position_embedding_type",
                                   .hf_value = "rotary"});

}  // namespace
}  // namespace inferrel
