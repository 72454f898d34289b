// Embeddings and reranking, in every dialect.

#include <charconv>

#include "audio/decode.h"
#include "engine/scoring.h"
#include "server/base64.h"
#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace inferrel::server {
namespace {

constexpr size_t kMostInputs = 2048;
constexpr double kMostAudioSeconds = 3600;

/// Refuses here what would otherwise fail in a batch, where its place in the request is not known.
void check_length(std::span<const Token> tokens, const Embedder& embedder, const Field& item) {
  embedder.model().check_tokens(tokens);
  if (tokens.empty()) item.refuse("has no tokens; give some text");
  if (std::ssize(tokens) > embedder.longest_input()) {
    item.refuse(
        str("has {} tokens, but the model takes {} at most; split it", tokens.size(), embedder.longest_input()));
  }
}

/// Turns a request's items into a model's inputs.
class InputReader {
 public:
  InputReader(const Call& call, const LoadedModel& model, bool truncates)
      : model_(model.model()), service_(model.embeddings()), truncates_(truncates) {
    if (const Field name = call.body["prompt_name"]) prompt_name_ = name.string();
  }

  int64_t tokens() const { return tokens_; }

  /// One item or a list of them, each a text, token ids, or an object with one part of text or audio.
  std::vector<EmbeddingService::Input> read(const Field& input) {
    if (!input || (input.is_list() && input.is_blank())) input.refuse("is missing or empty; give a text");
    const bool is_one = !input.is_list() || input.json()[0].is_number();
    if (!is_one && input.json().size() > kMostInputs)
      input.refuse(str("has more than {} items; split it", kMostInputs));
    std::vector<EmbeddingService::Input> inputs;
    for (const Field& item : is_one ? std::vector{input} : input.items()) inputs.push_back(read_item(item));
    return inputs;
  }

 private:
  EmbeddingService::Input read_item(const Field& item) {
    if (item.is_list()) return checked({item.tokens()}, item);
    if (item.is_string()) return read_string(item.string(), item);
    const Field content = item["content"];
    if (!content) item.refuse("must be a text, token ids, or an object with content");
    if (content.is_list() && content.json().size() == 1) {
      if (const Field audio = content.items()[0]["input_audio"]) return read_audio(audio["data"]);
    }
    return read_string(read_text(content), item);
  }

  PreparedText read_string(const std::string& text, const Field& item) {
    PreparedText prepared = service_.texts().prepare(text, prompt_name_);
    if (truncates_) service_.truncate(prepared);
    return checked(std::move(prepared), item);
  }

  PreparedText checked(PreparedText text, const Field& item) {
    require(model_.definition(), &Capabilities::embed_text);
    check_length(text.tokens, service_.texts(), item);
    tokens_ += std::ssize(text.tokens);
    return text;
  }

  std::vector<float> read_audio(const Field& data) {
    const AudioEmbedder& embedder = service_.audio();
    const std::optional<std::string> bytes = decode_base64(data.string());
    if (!bytes) data.refuse("must be the bytes of an audio file, in base64");
    std::vector<float> samples = decode_audio(*bytes, data.path(), embedder.sample_rate(), seconds_left_);
    seconds_left_ -= static_cast<double>(samples.size()) / embedder.sample_rate();
    try {
      embedder.check(samples);
    } catch (const Error& error) {
      data.refuse(str("cannot be used: {}", error.what()));
    }
    return samples;
  }

  const Model& model_;
  const EmbeddingService& service_;
  bool truncates_;
  std::optional<std::string> prompt_name_;
  int64_t tokens_ = 0;
  double seconds_left_ = kMostAudioSeconds;
};

struct Embedded {
  std::vector<EmbeddingService::Result> results;
  int64_t tokens;
};

struct EmbedRules {
  bool truncates = false;
  bool normalizes = true;
  bool allows_unpooled = false;
};

bool is_pooled(const Model& model) {
  const auto graph = model.network().graphs.find(Entry::text);
  if (graph == model.network().graphs.end()) return true;
  const Graph& text = graph->second;
  return text.axes[text.nodes[text.output].axis].kind == RowAxis::sequences;
}

Embedded embed(const Call& call, const LoadedModel& model, const Field& input, EmbedRules rules) {
  const bool pooled = is_pooled(model.model());
  if (!pooled && !rules.allows_unpooled) {
    fail("the model gives a vector for each token, which only /embedding returns; choose another --pooling");
  }
  const Field dimensions = call.body["dimensions"];
  if (dimensions) dimensions.integer(1);
  InputReader reader(call, model, rules.truncates);
  std::vector<EmbeddingService::Result> results = model.embeddings().run(reader.read(input), call.caller);
  for (EmbeddingService::Result& result : results) {
    for (std::vector<float>& row : result) {
      if (dimensions) row.resize(dimensions.integer(1, std::ssize(row)));
      if (pooled && rules.normalizes) make_unit_length(row);
    }
  }
  return {std::move(results), reader.tokens()};
}

// Vectors are written as text directly: as JSON values they would print as doubles, at twice the length.

std::string list_text(const auto& items, const auto& item_text) {
  std::string text = "[";
  for (const auto& item : items) text.append(text.size() > 1 ? "," : "").append(item_text(item));
  return text + "]";
}

std::string vector_text(const std::vector<float>& vector) {
  char digits[32];
  return list_text(vector, [&](float value) {
    return std::string_view(digits, std::to_chars(digits, std::end(digits), value).ptr);
  });
}

/// An object with one more member, which is text already.
Reply reply_with(const Json& object, std::string_view key, const std::string& text) {
  std::string body = dump(object);
  body.pop_back();
  return json_text_reply(str(R"({}{}"{}":{}}})", body, object.empty() ? "" : ",", key, text));
}

bool wants_unit_length(const Field& body) {
  const Field norm = body["embd_normalize"];
  if (norm && norm.integer() != -1 && norm.integer() != 2) norm.refuse("must be 2, for unit length, or -1");
  return !norm || norm.integer() == 2;
}

Reply openai_embeddings(const Call& call) {
  const Field format = call.body["encoding_format"];
  const bool in_base64 = format.string("float") == "base64";
  if (!in_base64 && format.string("float") != "float") format.refuse("must be float or base64");
  const Lease model = call.model();
  const auto [results, tokens] = embed(call, *model, call.body["input"], {.normalizes = wants_unit_length(call.body)});
  size_t index = 0;
  const std::string data = list_text(results, [&](const EmbeddingService::Result& rows) {
    return str(R"({{"object":"embedding","index":{},"embedding":{}}})", index++,
               in_base64 ? '"' + encode_base64(std::as_bytes(std::span(rows[0]))) + '"' : vector_text(rows[0]));
  });
  return reply_with(
      {{"object", "list"}, {"model", model->name()}, {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}},
      "data", data);
}

Reply llama_cpp_embeddings(const Call& call) {
  const Embedded embedded = embed(call, *call.model(), call.body["input"].otherwise(call.body["content"]),
                                  {.normalizes = wants_unit_length(call.body), .allows_unpooled = true});
  size_t index = 0;
  return json_text_reply(list_text(embedded.results, [&](const EmbeddingService::Result& rows) {
    return str(R"({{"index":{},"embedding":{}}})", index++, list_text(rows, vector_text));
  }));
}

Reply ollama_embed(const Call& call) {
  const Lease model = ollama_model(call);
  const Seconds load_time = Clock::now() - call.start;
  const Field input = call.body["input"];
  const auto [results, tokens] =
      input.is_blank() ? Embedded{} : embed(call, *model, input, {.truncates = call.body["truncate"].flag(true)});
  return reply_with({{"model", call.body["model"].string(model->name())},
                     {"total_duration", nanoseconds(Clock::now() - call.start)},
                     {"load_duration", nanoseconds(load_time)},
                     {"prompt_eval_count", tokens}},
                    "embeddings", list_text(results, [](const auto& rows) { return vector_text(rows[0]); }));
}

/// The older route, whose vectors are not scaled.
Reply ollama_embedding(const Call& call) {
  const Lease model = ollama_model(call);
  const Field prompt = call.body["prompt"];
  if (prompt.string("").empty()) return reply_with(Json::object(), "embedding", "[]");
  return reply_with(Json::object(), "embedding",
                    vector_text(embed(call, *model, prompt, {.normalizes = false}).results[0][0]));
}

Reply rank(const Call& call) {
  const Field& body = call.body;
  // Text Embeddings Inference calls them texts, and answers with a bare list.
  const bool is_bare = body["texts"] && !body["documents"];
  const Field documents = body[is_bare ? "texts" : "documents"];
  const std::vector<Field> items = documents.items();
  if (items.empty() || items.size() > kMostInputs) documents.refuse(str("must have 1 to {} items", kMostInputs));
  const std::string& query = body["query"].string();
  const size_t wanted = body["top_n"] ? body["top_n"].integer(1) : items.size();
  const Lease model = call.model();
  require(model->model().definition(), &Capabilities::rerank);

  std::vector<std::string> texts;
  std::vector<EmbeddingService::Input> inputs;
  int64_t tokens = 0;
  for (const Field& item : items) {
    texts.push_back((item.json().is_object() ? item["text"] : item).string());
    TokenPair pair = std::move(rerank_inputs(model->model(), query, {&texts.back(), 1})[0]);
    check_length(pair.tokens, model->embeddings().texts(), item);
    tokens += std::ssize(pair.tokens);
    inputs.emplace_back(std::move(pair));
  }
  std::vector<Score> scores;
  for (const EmbeddingService::Result& logits : model->embeddings().run(std::move(inputs), call.caller)) {
    scores.push_back(relevance(scores.size(), logits[0]));
  }
  sort_best_first(scores);

  Json results = Json::array();
  for (const Score& score : std::span(scores).first(std::min(wanted, scores.size()))) {
    const float value = body["raw_scores"].flag(false) ? score.logit : score.score;
    Json& result = results.emplace_back(Json{{"index", score.index}, {is_bare ? "score" : "relevance_score", value}});
    if (body["return_text"].flag(false)) result["text"] = texts[score.index];
    if (body["return_documents"].flag(false)) result["document"] = {{"text", texts[score.index]}};
  }
  if (is_bare) return json_reply(results);
  return json_reply({{"object", "list"},
                     {"model", model->name()},
                     {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}},
                     {"results", std::move(results)}});
}

}  // namespace

std::span<const Route> vector_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/embeddings", openai_embeddings},
      {"POST", "/embedding", llama_cpp_embeddings},
      {"POST", "/embeddings", llama_cpp_embeddings},
      {"POST", "/api/embed", ollama_embed, ErrorStyle::ollama},
      {"POST", "/api/embeddings", ollama_embedding, ErrorStyle::ollama},
      {"POST", "/rerank", rank},
      {"POST", "/reranking", rank},
      {"POST", "/v1/rerank", rank},
      {"POST", "/v1/reranking", rank},
  };
  return kRoutes;
}

}  // namespace inferrel::server
