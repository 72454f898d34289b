// Embedding and reranking, in the batches of the model's EmbeddingService.

#include "audio/decode.h"
#include "audio/resample.h"
#include "base/read_ahead.h"
#include "capi/input.h"
#include "capi/session.h"
#include "engine/scoring.h"

namespace inferrel::capi {
namespace {

using server::EmbeddingService;

std::string input_name(size_t index) { return str("input {}", index + 1); }

/// Runs inputs a share at a time, so that memory does not grow with their number.
class Feeder {
 public:
  using Receiver = std::function<void(size_t index, std::span<float> row)>;

  Feeder(EmbeddingService& service, Receiver receiver) : service_(service), receiver_(std::move(receiver)) {}

  void add(size_t index, EmbeddingService::Input input, size_t values) {
    constexpr size_t kMostInputs = 2048;
    constexpr size_t kMostValues = 1 << 22;
    indices_.push_back(index);
    inputs_.push_back(std::move(input));
    values_ += values;
    if (inputs_.size() == kMostInputs || values_ >= kMostValues) flush();
  }

  void flush() {
    std::vector<EmbeddingService::Result> results = service_.run(std::exchange(inputs_, {}), watched_caller());
    for (size_t place = 0; place < results.size(); ++place) receiver_(indices_[place], results[place][0]);
    indices_.clear();
    values_ = 0;
  }

 private:
  EmbeddingService& service_;
  Receiver receiver_;
  std::vector<size_t> indices_;
  std::vector<EmbeddingService::Input> inputs_;
  size_t values_ = 0;
};

std::vector<float> samples_of(const inferrel_input& input, size_t index, const AudioEmbedder& embedder) {
  const int64_t rate = embedder.sample_rate();
  if (input.path) return checked_recording(read_audio(path_of(input.path, "path"), rate), input.path, embedder);
  if (input.sample_rate < kLowestSampleRate || input.sample_rate > kHighestSampleRate) {
    fail("{} has a sample_rate of {}; give the samples in a second, from {} to {}", input_name(index),
         input.sample_rate, kLowestSampleRate, kHighestSampleRate);
  }
  std::vector<float> samples;
  Resampler resampler(input.sample_rate, rate);
  resampler.add({input.values, input.size}, samples);
  resampler.finish(samples);
  return checked_recording(std::move(samples), input_name(index), embedder);
}

void embed(const Session& session, std::span<const inferrel_input> inputs, const Field& options, float* vectors) {
  const Capabilities& can = session.model().model().capabilities();
  if (!can.embed_audio) require(session.model().model().definition(), &Capabilities::embed_text);
  EmbeddingService& service = session.model().embeddings();
  const Embedder& texts = service.texts();
  if (can.embed_text && !texts.pools()) fail("the model gives a vector for each token; open it with a pooling");
  const auto is_sound = [&](const inferrel_input& input) { return input.values || (input.path && can.embed_audio); };
  const Field normalize = options["normalize"];
  const Field prompt = options["prompt_name"];
  const std::optional<std::string> prompt_name = prompt ? std::optional(prompt.string()) : std::nullopt;
  const bool truncates = options["truncate"].flag(false);
  normalize.flag(true);

  Feeder feeder(service, [&](size_t index, std::span<float> row) {
    if (normalize.flag(!is_sound(inputs[index]))) make_unit_length(row);
    std::ranges::copy(row, vectors + index * session.info().width);
  });
  ReadAhead reading;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const inferrel_input& input = inputs[index];
    const std::string name = input_name(index);
    check_input(input, name);
    if (is_sound(input)) {
      reading.add([&feeder, &input, index, &audio = service.audio()]() -> ReadAhead::Finish {
        return [&feeder, index, samples = samples_of(input, index, audio)]() mutable {
          const size_t count = samples.size();
          feeder.add(index, std::move(samples), count);
        };
      });
      continue;
    }
    PreparedText text = texts.prepare(text_of(input, name), prompt_name);
    if (truncates) service.truncate(text);
    texts.check(text.tokens, index);
    const size_t count = text.tokens.size();
    feeder.add(index, std::move(text), count);
  }
  reading.drain();
  feeder.flush();
}

std::vector<Score> rank(const Session& session, const inferrel_input& query,
                        std::span<const inferrel_input> documents) {
  const Model& model = session.model().model();
  require(model.definition(), &Capabilities::rerank);
  check_input(query, "the query");
  const std::string question = text_of(query, "the query");
  std::vector<Score> scores;
  EmbeddingService& service = session.model().embeddings();
  Feeder feeder(service, [&](size_t index, std::span<float> logits) { scores.push_back(relevance(index, logits)); });
  for (size_t index = 0; index < documents.size(); ++index) {
    check_input(documents[index], input_name(index));
    const std::string document = text_of(documents[index], input_name(index));
    TokenPair pair = std::move(rerank_inputs(model, question, {&document, 1})[0]);
    service.texts().check(pair.tokens, index);
    const size_t count = pair.tokens.size();
    feeder.add(index, std::move(pair), count);
  }
  feeder.flush();
  sort_best_first(scores);
  return scores;
}

}  // namespace
}  // namespace inferrel::capi

using namespace inferrel;
using namespace inferrel::capi;

inferrel_status inferrel_embed(inferrel_model* model, const inferrel_input* inputs, size_t count, const char* options,
                               float* vectors) try {
  const Session& session = *usable(model, "model").session;
  const Json json = read_options(options, {"normalize", "prompt_name", "truncate"});
  embed(session, given(inputs, count, "inputs"), Field(json),
        given(vectors, count * session.info().width, "vectors").data());
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_rerank(inferrel_model* model, const inferrel_input* query, const inferrel_input* documents,
                                size_t count, inferrel_score* scores) try {
  inferrel_score* next = given(scores, count, "scores").data();
  for (const Score& score :
       rank(*usable(model, "model").session, *given(query, "query"), given(documents, count, "documents"))) {
    *next++ = {score.index, score.score, score.logit};
  }
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}
