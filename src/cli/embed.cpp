#include "cli/embed.h"

// The commands that take many texts or recordings, and give a line for each.

#include <fmt/ranges.h>

#include <sstream>

#include "audio/decode.h"
#include "base/read_ahead.h"
#include "cli/console.h"
#include "cli/npy_writer.h"
#include "cli/open_embedding.h"
#include "engine/scoring.h"
#include "index/file_embedder.h"

namespace inferrel::cli {
namespace {

/// The files' texts, then those given directly; or else every line of standard input, so that row n is line n.
std::vector<std::string> gather_texts(const InputArguments& arguments, std::string_view verb) {
  std::vector<std::string> texts;
  texts.reserve(arguments.files.size());
  for (const std::string& file : arguments.files) texts.push_back(read_document(file));
  texts.insert(texts.end(), arguments.texts.begin(), arguments.texts.end());
  if (texts.empty() && !input_is_terminal()) {
    std::istringstream lines(read_document("-"));
    for (std::string line; std::getline(lines, line);) texts.push_back(line);
  }
  if (texts.empty()) fail("there is nothing to {}; give files, --text, or lines through a pipe", verb);
  return texts;
}

/// The fields that say which input a line is about.
Record source_of(const InputArguments& arguments, size_t index) {
  Record record{{"index", static_cast<int64_t>(index)}};
  return index < arguments.files.size() ? with_file(record, arguments.files[index]) : record;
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
  explicit Results(const EmbedArguments& arguments) : arguments_(arguments) {
    if (!arguments.output.empty()) npy_.emplace(arguments.output);
  }

  void add_one(size_t index, std::span<float> vector, bool normalized_by_default) {
    keep(vector, normalized_by_default);
    if (!npy_) print_line(index, str(R"("embedding":[{}])", fmt::join(vector, ",")));
  }

  /// With a NumPy file, the line says which of its rows are the input's.
  void add_many(size_t index, const Rows& vectors, std::span<const TimeSpan> times = {}) {
    std::string fields = npy_ ? str(R"("first_row":{},"rows":{})", npy_->rows(), vectors.count) : R"("embedding":[)";
    for (int64_t row = 0; row < vectors.count; ++row) {
      keep(vectors[row], false);
      if (!npy_) fields += str("[{}]{}", fmt::join(vectors[row], ","), row + 1 < vectors.count ? ',' : ']');
    }
    if (!times.empty()) fields += R"(,"times":[)";
    for (const TimeSpan& time : times)
      fields += str("[{},{}]{}", time.start, time.end, &time == &times.back() ? ']' : ',');
    print_line(index, fields);
  }

  void finish() {
    if (npy_) npy_->commit();
  }

 private:
  void keep(std::span<float> vector, bool normalized_by_default) {
    if (arguments_.normalize.value_or(normalized_by_default)) make_unit_length(vector);
    if (npy_) npy_->add_row(vector);
  }

  void print_line(size_t index, std::string_view fields) const {
    std::string line = to_json(source_of(arguments_, index));
    line.pop_back();
    print(str("{},{}}}\n", line, fields));
  }

  const EmbedArguments& arguments_;
  std::optional<NpyWriter> npy_;
};

std::vector<float> read_recording(const std::string& file, const AudioEmbedder& embedder) {
  const std::string name = file == "-" ? "standard input" : file;
  const int64_t rate = embedder.sample_rate();
  return checked_recording(file == "-" ? decode_audio(read_standard_input(), name, rate) : read_audio(file, rate), name,
                           embedder);
}

void embed_recordings(const std::shared_ptr<const Model>& model, const EmbedArguments& arguments, Results& results) {
  AudioEmbedder embedder(model, {.frames = arguments.frames, .pass_seconds = arguments.pass_seconds});
  const auto report = [&](size_t index, AudioVectors vectors) {
    if (!arguments.frames && !arguments.windows) return results.add_one(index, vectors.song, false);
    auto& [times, values] = arguments.frames ? vectors.frames : vectors.windows;
    results.add_many(index, {values.data(), std::ssize(times), embedder.width(), embedder.width()}, times);
  };
  ReadAhead reading;
  for (size_t index = 0; index < arguments.files.size(); ++index) {
    reading.add([&, index]() -> ReadAhead::Finish {
      return [&, index, samples = read_recording(arguments.files[index], embedder)] {
        embedder.add(samples, std::bind_front(report, index));
      };
    });
  }
  reading.drain();
  embedder.flush();
}

}  // namespace

void embed(const CommonArguments& common, const EmbedArguments& arguments) {
  Definition definition = open_embedding_definition(common, arguments.pooling);
  const Capabilities can = definition.capabilities;
  // Files are recordings if the model hears.
  const bool has_recordings = can.embed_audio && !arguments.files.empty();
  const bool has_texts = !has_recordings || !arguments.texts.empty();
  if (can.embed_audio && !can.embed_text && !has_recordings && arguments.texts.empty()) {
    fail("there is nothing to embed; give audio files");
  }
  if (!has_recordings && (arguments.windows || arguments.frames || arguments.pass_seconds != 0)) {
    fail("--windows, --frames and --pass-seconds need a music model and audio files; for tokens, use --pooling none");
  }
  if (has_texts) require(definition, &Capabilities::embed_text);
  const std::vector<std::string> texts = has_recordings ? arguments.texts : gather_texts(arguments, "embed");

  Results results(arguments);
  const std::shared_ptr<const Model> model = load_embedding_model(common, std::move(definition));
  if (has_recordings) embed_recordings(model, arguments, results);
  if (has_texts) {
    Embedder embedder(model);
    const size_t first = has_recordings ? arguments.files.size() : 0;
    const auto report = [&](size_t index, const Rows& vectors) {
      embedder.pools() ? results.add_one(first + index, vectors[0], true) : results.add_many(first + index, vectors);
    };
    embedder.embed_texts(texts, report, arguments.prompt_name);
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
