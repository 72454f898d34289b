#include "cli/embed.h"

// The commands that take many texts or recordings, and give a line for each.

#include <fmt/ranges.h>

#include <sstream>

#include "audio/decode.h"
#include "cli/console.h"
#include "cli/npy_writer.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "engine/scoring.h"

namespace inferrel::cli {
namespace {

std::optional<Pooling> parse_pooling(const std::string& name) {
  const std::map<std::string, Pooling> kinds{
      {"none", Pooling::none}, {"mean", Pooling::mean}, {"cls", Pooling::cls}, {"last", Pooling::last}};
  return name.empty() ? std::nullopt : std::optional(kinds.at(name));
}

/// The files' texts, then those given directly; or else every line of standard input, so that row n is line n.
std::vector<std::string> gather_texts(const InputArguments& arguments, std::string_view verb) {
  std::vector<std::string> texts;
  texts.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) texts.push_back(read_document(file));
  texts.insert(texts.end(), arguments.texts.begin(), arguments.texts.end());
  if (texts.empty() && !input_is_terminal()) {
    std::istringstream lines(read_document("-"));
    for (std::string line; std::getline(lines, line);)
      texts.push_back(line.substr(0, line.size() - line.ends_with('\r')));
  }
  if (texts.empty()) fail("there is nothing to {}; give files, --text, or lines through a pipe", verb);
  return texts;
}

/// The fields that say which input a line is about.
Record source_of(const InputArguments& arguments, size_t index) {
  Record record{{"index", static_cast<int64_t>(index)}};
  if (index < arguments.files.size()) record.emplace_back("file", arguments.files[index]);
  return record;
}

Record with_score(Record record, const Score& score) {
  record.insert(record.end(), {{"score", double{score.score}}, {"logit", double{score.logit}}});
  return record;
}

Embedder open_scorer(const CommonArguments& common, bool Capabilities::* capability) {
  Definition definition = open_definition(common);
  require(definition, capability);
  return Embedder(load_model(common, std::move(definition)));
}

/// JSON Lines on standard output, or a NumPy file.
class Results {
 public:
  Results(const EmbedArguments& arguments, bool pooled, bool normalized)
      : files_(arguments.files), pooled_(pooled), normalized_(normalized) {
    if (!arguments.output.empty()) npy_.emplace(arguments.output);
  }

  void add(size_t index, const Rows& vectors) {
    std::vector<std::span<float>> rows;
    for (int64_t row = 0; row < vectors.count; ++row) {
      if (normalized_) make_unit_length(vectors[row]);
      if (npy_) npy_->add_row(vectors[row]);
      rows.push_back(vectors[row]);
    }
    if (npy_) return;
    print(str(R"({{"index": {}, {}"embedding": {}}})"
              "\n",
              index, index < files_.size() ? str(R"("file": {}, )", to_json(Metadata::Value(files_[index]))) : "",
              pooled_ ? str("{}", rows[0]) : str("{}", rows)));
  }

  void finish() {
    if (npy_) npy_->commit();
  }

 private:
  const std::vector<std::string>& files_;
  bool pooled_;
  bool normalized_;
  std::optional<NpyWriter> npy_;
};

}  // namespace

void embed(const CommonArguments& common, const EmbedArguments& arguments) {
  Definition definition = open_definition(common, parse_pooling(arguments.pooling));
  const bool audio = definition.capabilities.embed_audio && arguments.texts.empty();
  if (!audio) require(definition, &Capabilities::embed_text);
  if (audio && arguments.files.empty()) fail("there is nothing to embed; give audio files");
  const Graph& graph = definition.network.graphs.at(audio ? Entry::audio : Entry::text);
  const bool pooled = graph.axes[graph.nodes[graph.output].axis].kind == RowAxis::sequences;

  const std::shared_ptr<const Model> model = load_model(common, std::move(definition));
  Embedder embedder(model);
  Results results(arguments, pooled, arguments.normalize.value_or(pooled && !audio));
  if (audio) {
    for (size_t index = 0; index < arguments.files.size(); ++index) {
      const std::vector<float> samples = read_audio(arguments.files[index], model->sample_rate());
      embedder.embed_audio({&samples, 1}, [&](size_t /*only*/, const Rows& vectors) { results.add(index, vectors); });
    }
  } else {
    embedder.embed_texts(
        gather_texts(arguments, "embed"), [&](size_t index, const Rows& vectors) { results.add(index, vectors); },
        arguments.prompt_name);
  }
  results.finish();
}

void rerank(const CommonArguments& common, const RerankArguments& arguments) {
  Embedder embedder = open_scorer(common, &Capabilities::rerank);
  std::vector<Score> scores = rerank(embedder, arguments.query, gather_texts(arguments, "rerank"));
  scores.resize(std::min(scores.size(), arguments.top_n.value_or(scores.size())));
  for (const Score& score : scores) print(to_json(with_score(source_of(arguments, score.index), score)) + "\n");
}

void classify(const CommonArguments& common, const InputArguments& arguments) {
  Embedder embedder = open_scorer(common, &Capabilities::classify);
  for (size_t index = 0; const std::vector<Score>& scores : classify(embedder, gather_texts(arguments, "classify"))) {
    std::map<std::string, std::vector<Record>> tables;
    for (const Score& score : scores) {
      tables["labels"].push_back(with_score({{"label", label_name(embedder.model(), score.index)}}, score));
    }
    print(to_json(source_of(arguments, index++), tables) + "\n");
  }
}

}  // namespace inferrel::cli
