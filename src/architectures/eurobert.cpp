// EuroBERT: Llama, looking both ways.

#include "architectures/core/encoder.h"
#include "architectures/llama.h"
#include "base/error.h"

namespace inferrel {
namespace {

class EuroBert : public Encoder {
  Value encode(const Scope& model, Value tokens) const override {
    Value x = token_embedding(model, tokens);
    for (const Scope& layer : model.layers()) x = llama_block(layer, x, {.rope = RopePairs::halves, .causal = false});
    return rms_norm(model["output_norm"], x);
  }

  Value summarize(const Scope& model, Value x) const override {
    const auto dense = [&](Value y) { return activate(linear(model["cls"], y, y.width()), Activation::gelu); };
    const std::string pooling = model.string("classifier.pooling", "late");
    // The mean of the tokens' logits is the logits of this mean.
    if (pooling == "late") return pool(dense(x), Pooling::mean);
    if (pooling != "bos" && pooling != "mean") fail("a classifier that pools by \"{}\" is not supported", pooling);
    return dense(pool(x, pooling == "bos" ? Pooling::cls : Pooling::mean));
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"rms_norm_eps", 1e-5}});
    folder.drop({"^lm_head"});
    folder.rename({{"^dense", "cls"}, {"^classifier", "cls.output"}});
    map_standard(folder);
    folder.set("attention.causal", false);
    // The first is its name in the authors' own class.
    for (const char* key : {"clf_pooling", "classifier_pooling"}) folder.copy({{"inferrel.classifier.pooling", key}});
  }
};

REGISTER_ARCHITECTURE(EuroBert, {.name = "eurobert",
                                 .hf = {"EuroBertModel", "EuroBertForMaskedLM", "EuroBertForSequenceClassification"}});

}  // namespace
}  // namespace inferrel
