// CLaMP 3: a BERT reads a vector of MERT's for every five seconds of a recording, and XLM-R reads texts.

#include "architectures/bert.h"
#include "architectures/mert.h"
#include "base/error.h"

namespace inferrel {
namespace {

/// Over time and over all layers.
Value mean_state(const std::vector<Value>& states) {
  Value sum = pool(states[0], Pooling::mean);
  for (const Value state : std::span(states).subspan(1)) sum += pool(state, Pooling::mean);
  return sum * (1 / static_cast<double>(states.size()));
}

class Clamp3 : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true, .embed_audio = true};

  void build(GraphBuilder& graph, const Scope& model) const override {
    const Value heard = mean_state(mert_states(model.tower("mert"), graph.input(Entry::audio)));
    const int64_t features = heard.width();
    graph.output(heard);
    const int64_t width = model["text_proj"].first_extent();
    const auto project = [&](std::string_view name, Value x) {
      graph.output(linear(model.with_biases()[name], pool(x, Pooling::mean), width));
    };
    project("audio_proj", bert_on_vectors(model.tower("audio"), graph.input(Entry::summary, features)));
    project("text_proj", bert(model.tower("text"), graph.input(Entry::text)));
    // A window is two pieces between two vectors of zeros.
    if (const int64_t chunk = model.size("chunk_length"); chunk < 4 || chunk > graph.network().max_positions)
      fail("a chunk_length of {} does not fit the model's positions; check its configuration", chunk);
  }

  std::optional<Hearing> hearing(const Scope& model) const override {
    const Hearing mert = mert_hearing(model.tower("mert"));
    return Hearing{.sample_rate = mert.sample_rate,
                   .piece_samples = std::max(5 * mert.sample_rate, mert.fewest_samples),
                   .tail = Hearing::separate,
                   .fewest_samples = std::max(mert.sample_rate, mert.fewest_samples),
                   .standardized = mert.standardized};
  }

  void map_folder(FolderView& folder) const override {
    // The third tower reads scores.
    folder.drop({"^symbolic_model", "^symbolic_proj", "audio_model.embeddings.word_embeddings"});
    folder.rename({{"^text_model", "text"}, {"^audio_model", "audio"}});
    if (!folder.config().contains("mert.config.hidden_size"))
      folder.borrow_model("m-a-p/MERT-v1-95M", "mert", "mert.config");
    folder.tower("mert", "mert.config", map_mert);
    folder.tower("audio", "audio_config", [](FolderView& audio) {
      assume_bert_sizes(audio);
      map_bert(audio);
    });
    map_xlm_roberta_tower(folder);
    folder.set("inferrel.chunk_length", folder.config().integer("chunk_length", 128));
    folder.set("inferrel.sample_rate", folder.checkpoint().metadata.integer("inferrel.mert.sample_rate"));
    folder.set("general.license", kNoncommercialLicence);  // MERT's
  }
};

REGISTER_ARCHITECTURE(Clamp3, {.name = "clamp3", .mark = "audio_model.embeddings.position_embeddings.weight"});

}  // namespace
}  // namespace inferrel
