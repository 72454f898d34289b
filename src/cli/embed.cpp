#include <fmt/ranges.h>

#include <sstream>

#include "audio/decode.h"
#include "cli/console.h"
#include "cli/npy_writer.h"
#include "cli/open_model.h"
#include "cli/report.h"
#include "engine/embedder.h"

namespace inferrel::cli {
namespace {

std::optional<Pooling> parse_pooling(const std::string& name) {
  const std::map<std::string, Pooling> kinds{
      {"none", Pooling::none}, {"mean", Pooling::mean}, {"cls", Pooling::cls}, {"last", Pooling::last}};
  return name.empty() ? std::nullopt : std::optional(kinds.at(name));
}

/// The files' texts, then those given directly; or else every line of standard input, so that row n is line n.
std::vector<std::string> gather_texts(const EmbedArguments& arguments) {
  std::vector<std::string> texts;
  texts.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) texts.push_back(read_document(file));
  texts.insert(texts.end(), arguments.texts.begin(), arguments.texts.end());
  if (texts.empty() && !input_is_terminal()) {
    std::istringstream lines(read_document("-"));
    for (std::string line; std::getline(lines, line);)
      texts.push_back(line.substr(0, line.size() - line.ends_with('\r')));
  }
  if (texts.empty()) fail("there is nothing to embed; give files, --text, or lines through a pipe");
  return texts;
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
    std::vector<std::vector<Token>> texts;
    for (const std::string& text : gather_texts(arguments)) {
      texts.push_back(model->tokenizer().encode(text, {.parse_special = false}));
    }
    embedder.embed_tokens(texts, [&](size_t index, const Rows& vectors) { results.add(index, vectors); });
  }
  results.finish();
}

}  // namespace inferrel::cli
