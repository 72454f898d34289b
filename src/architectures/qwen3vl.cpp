// Qwen3-VL's text model. Text stands at the same place on all three axes of its RoPE, which leaves Qwen3.

#include "architectures/llama.h"

namespace inferrel {
namespace {

class Qwen3Vl : public Decoder {
  Value block(const Scope& layer, Value x) const override {
    return llama_block(layer, x, {.rope = RopePairs::halves, .qk_norm = rms_norm});
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"tie_word_embeddings", false}, {"head_dim", 128}, {"rope_theta", 5e5}, {"rms_norm_eps", 1e-6}});
    folder.drop({"visual"});
    // llama.cpp needs both to read images with the converted file.
    folder.set("rope.dimension_sections", Metadata::Integers{24, 20, 20, 0});
    folder.set("n_deepstack_layers", std::ssize(folder.config().integers("vision_config.deepstack_visual_indexes")));
    map_standard(folder);
  }
};

REGISTER_ARCHITECTURE(Qwen3Vl, {.name = "qwen3vl", .hf = {"Qwen3VLForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel
