// llama.cpp's own routes for text.

#include "server/dialects/common.h"
#include "server/dialects/routes.h"
#include "text/tokenizers/characters.h"

namespace inferrel::server {
namespace {

class CompletionNarrator final : public Narrator {
 public:
  CompletionNarrator(const Call& call, const Lease& model, const Query& query)
      : model_(model->name()),
        scored_(query.alternatives.has_value()),
        lists_tokens_(query.stream || call.body["return_tokens"].flag(false)) {}

  Json whole(Answers answers) override {
    Json results = Json::array();
    for (const Answer& answer : answers) results.push_back(last(answer, answer.text(Part::Kind::content)));
    return results.size() == 1 ? std::move(results[0]) : std::move(results);
  }

  void piece(const Answer& answer, std::string_view text) override { send(partial(answer, text)); }
  void end_answer(const Answer& answer) override { send(last(answer, "")); }

 private:
  Json partial(const Answer& answer, std::string_view text) const {
    std::vector<Token> ids;
    for (const ScoredToken& token : answer.fresh_tokens()) {
      if (lists_tokens_) ids.push_back(token.id);
    }
    Json result{{"index", answer.index}, {"content", text}, {"tokens", ids}, {"stop", false}, {"id_slot", -1}};
    if (scored_) result["completion_probabilities"] = scores_json(answer.fresh_tokens());
    return result;
  }

  Json last(const Answer& answer, std::string_view text) const {
    Json result = partial(answer, text);
    result.update({{"stop", true},
                   {"model", model_},
                   {"stop_type", answer.is_cut_short()                  ? "limit"
                                 : answer.ending == Ending::stop_string ? "word"
                                                                        : "eos"},
                   {"stopping_word", answer.stop_string},
                   {"truncated", answer.ending == Ending::context_full},
                   {"tokens_evaluated", answer.usage.prompt_tokens},
                   {"tokens_cached", answer.usage.cached_tokens},
                   {"tokens_predicted", answer.usage.generated_tokens},
                   {"timings", timings_json(answer.usage)}});
    return result;
  }

  std::string model_;
  bool scored_;
  bool lists_tokens_;
};

Reply generate_from(const Call& call, std::vector<Prompt> prompts) {
  constexpr int64_t kLongestTime = std::numeric_limits<int32_t>::max();
  const Field& body = call.body;
  Query query = read_settings(body);
  query.prompts = std::move(prompts);
  query.lists_end_token = true;
  if (const Field copies = body["n_cmpl"].otherwise(body["n"])) query.copies = copies.integer(1);
  if (const int64_t count = read_alternatives(body["n_probs"]); count > 0) query.alternatives = count;
  if (query.alternatives && body["post_sampling_probs"].flag(false)) {
    body["post_sampling_probs"].refuse("cannot be used; probabilities are the model's own");
  }
  if (body["n_indent"]) query.lines.indent = body["n_indent"].integer(0);
  if (const Field time = body["t_max_predict_ms"]) {
    query.lines.time = std::chrono::milliseconds(time.integer(-1, kLongestTime));
  }
  return generate<CompletionNarrator>(call, call.model(), query);
}

Reply llama_cpp_complete(const Call& call) { return generate_from(call, read_prompts(call.body["prompt"])); }

Reply infill(const Call& call) {
  const Field& body = call.body;
  Infill code{body["input_prefix"].string() + body["prompt"].string(""), body["input_suffix"].string()};
  for (const Field& file : body["input_extra"].items()) {
    code.other_files.push_back({file["filename"].string("tmp"), file["text"].string()});
  }
  return generate_from(call, {std::move(code)});
}

Reply tokenize(const Call& call) {
  const Field& body = call.body;
  const Lease model = call.model();
  const std::vector<Token> tokens = model->tokenizer().encode(
      body["content"].string(),
      {.add_special = body["add_special"].flag(false), .parse_special = body["parse_special"].flag(true)});
  if (!body["with_pieces"].flag(false)) return json_reply({{"tokens", tokens}});
  // Joined as text, since a tree of millions of objects would take gigabytes.
  std::string list;
  for (const Token token : tokens) {
    const std::string_view bytes = model->token_text(token);
    const Json piece =
        tokenizers::valid_utf8(bytes) == bytes ? Json(bytes) : Json(std::vector<uint8_t>(bytes.begin(), bytes.end()));
    list += str(R"({}{{"id":{},"piece":{}}})", list.empty() ? "" : ",", token, dump(piece));
  }
  return json_text_reply(str(R"({{"tokens":[{}]}})", list));
}

Reply detokenize(const Call& call) {
  const std::vector<Token> tokens = call.body["tokens"].tokens();
  return json_reply({{"content", call.model()->spell(tokens)}});
}

Reply apply_template(const Call& call) {
  const Conversation conversation = with_defaults(read_conversation(call.body, call.options), call.options);
  return json_reply({{"prompt", call.model()->requests().prompt(conversation).text}});
}

}  // namespace

std::span<const Route> llama_cpp_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/completion", llama_cpp_complete},
      {"POST", "/completions", llama_cpp_complete},
      {"POST", "/infill", infill},
      {"POST", "/tokenize", tokenize},
      {"POST", "/detokenize", detokenize},
      {"POST", "/apply-template", apply_template},
  };
  return kRoutes;
}

}  // namespace inferrel::server
