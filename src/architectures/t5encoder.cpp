// T5's encoder alone, as in sentence-T5, GTR and Instructor.

#include "architectures/t5.h"

namespace inferrel {
namespace {

class T5Encoder : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true};

  void build(GraphBuilder& graph, const Scope& model) const override {
    model["output"].skip();
    graph.output(pooled(model, t5_encode(model, graph.input(Entry::text))));
  }

  void map_folder(FolderView& folder) const override {
    folder.drop({"^decoder", "^lm_head"});
    map_t5(folder);
  }
};

REGISTER_ARCHITECTURE(T5Encoder,
                      {.name = "t5encoder", .hf = {"T5EncoderModel", "MT5EncoderModel", "UMT5EncoderModel"}});

}  // namespace
}  // namespace inferrel
