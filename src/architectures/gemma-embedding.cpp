// EmbeddingGemma: Gemma 3, looking both ways.

#include "architectures/gemma3.h"

namespace inferrel {
namespace {

class GemmaEmbedding : public Gemma3 {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true};

  void build(GraphBuilder& graph, const Scope& model) const override {
    model["output"].skip();
    graph.output(pooled(model, final_norm(model, run_blocks(model, graph.input(Entry::text)))));
  }

 private:
  bool is_causal() const override { return false; }

  void map_folder(FolderView& folder) const override {
    Gemma3::map_folder(folder);
    folder.set("attention.causal", false);
    // llama.cpp takes the sizes of these layers from keys.
    for (const std::string dense : {"dense_2", "dense_3"}) {
      const auto weight = folder.tensors().find(dense + ".weight");
      if (weight == folder.tensors().end()) continue;
      folder.set(dense + "_feat_in", weight->second.width());
      folder.set(dense + "_feat_out", weight->second.rows());
    }
  }
};

REGISTER_ARCHITECTURE(GemmaEmbedding, {.name = "gemma-embedding",
                                       .hf = {"Gemma3TextModel"},
                                       .hf_setting = "use_bidirectional_attention"});

}  // namespace
}  // namespace inferrel
