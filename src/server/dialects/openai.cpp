// OpenAI's chat completions and text completions.

#include "server/dialects/common.h"
#include "server/dialects/routes.h"
#include "text/tokenizers/characters.h"

namespace inferrel::server {
namespace {

Json usage_json(Answers answers, int64_t copies) {
  const Usage usage = total_usage(answers, copies);
  int64_t reasoning = 0;
  for (const Answer& answer : answers) reasoning += answer.reasoning_tokens;
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.generated_tokens},
          {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", reasoning}}}};
}

/// The envelope that both kinds of completion put around their choices.
class ChoiceNarrator : public Narrator {
 public:
  Json whole(Answers answers) override {
    Json choices = Json::array();
    for (const Answer& answer : answers) choices.push_back(choice(answer, whole_members(answer), true));
    return with_usage(envelope(std::move(choices)), answers);
  }

  void end_answer(const Answer& answer) override {
    Json last = envelope(Json::array({choice(answer, empty_members(), true)}));
    last["timings"] = timings_json(answer.usage);
    send(last);
  }

  void end(Answers answers) override {
    if (streams_usage_) send(with_usage(envelope(Json::array()), answers));
    write("data: [DONE]\n\n");
  }

 protected:
  ChoiceNarrator(const Call& call, const Lease& model, const Query& query, std::string_view id_prefix,
                 std::string_view object)
      : head_{{"id", random_id(id_prefix)}, {"object", object}, {"created", unix_time()}, {"model", model->name()}},
        copies_(query.copies),
        scored_(query.alternatives.has_value()),
        streams_usage_(call.body["stream_options"]["include_usage"].flag(false)) {}

  virtual Json whole_members(const Answer& answer) = 0;
  virtual Json empty_members() = 0;
  /// Of the answer's fresh tokens.
  virtual Json scores(const Answer& answer) = 0;

  void send_choice(const Answer& answer, const Json& members, bool with_scores = true) {
    send(envelope(Json::array({choice(answer, members, false, with_scores)})));
  }

 private:
  Json choice(const Answer& answer, const Json& members, bool is_last, bool with_scores = true) {
    Json result{{"index", answer.index}};
    result.update(members);
    result["finish_reason"] = is_last ? Json(answer.finish_reason()) : Json();
    result["logprobs"] = scored_ && with_scores ? scores(answer) : Json();
    return result;
  }

  Json envelope(Json choices) const {
    Json result = head_;
    result["choices"] = std::move(choices);
    return result;
  }

  Json with_usage(Json reply, Answers answers) const {
    reply["usage"] = usage_json(answers, copies_);
    reply["timings"] = timings_json(answers[0].usage);
    return reply;
  }

  Json head_;
  int64_t copies_;
  bool scored_;
  bool streams_usage_;
};

class ChatNarrator final : public ChoiceNarrator {
 public:
  ChatNarrator(const Call& call, const Lease& model, const Query& query)
      : ChoiceNarrator(call, model, query, "chatcmpl-", query.stream ? "chat.completion.chunk" : "chat.completion") {}

  void begin(Answers answers) override {
    for (const Answer& answer : answers) {
      send_choice(answer, {{"delta", {{"role", "assistant"}, {"content", nullptr}}}}, false);
    }
  }

  void begin_part(const Answer& answer) override {
    const Part& part = answer.parts.back();
    if (part.kind == Part::Kind::call) send_choice(answer, call_delta(answer, call_json(part)), false);
  }

  void piece(const Answer& answer, std::string_view text) override {
    const Part::Kind kind = answer.parts.back().kind;
    if (kind == Part::Kind::call) return send_choice(answer, call_delta(answer, {{"function", {{"arguments", text}}}}));
    send_choice(answer, {{"delta", {{kind == Part::Kind::content ? "content" : "reasoning_content", text}}}});
  }

 private:
  static Json call_json(const Part& call) {
    return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.text}}}};
  }

  static Json call_delta(const Answer& answer, Json call) {
    call["index"] = answer.calls - 1;
    return {{"delta", {{"tool_calls", Json::array({std::move(call)})}}}};
  }

  Json whole_members(const Answer& answer) override {
    const std::string content = answer.text(Part::Kind::content);
    Json message{{"role", "assistant"}, {"content", content.empty() && answer.calls > 0 ? Json() : Json(content)}};
    if (std::string reasoning = answer.text(Part::Kind::reasoning); !reasoning.empty()) {
      message["reasoning_content"] = std::move(reasoning);
    }
    for (const Part& part : answer.parts) {
      if (part.kind == Part::Kind::call) message["tool_calls"].push_back(call_json(part));
    }
    return {{"message", std::move(message)}};
  }

  Json empty_members() override { return {{"delta", Json::object()}}; }
  Json scores(const Answer& answer) override { return {{"content", scores_json(answer.fresh_tokens())}}; }
};

class TextNarrator final : public ChoiceNarrator {
 public:
  TextNarrator(const Call& call, const Lease& model, const Query& query)
      : ChoiceNarrator(call, model, query, "cmpl-", "text_completion") {}

  void piece(const Answer& answer, std::string_view text) override { send_choice(answer, {{"text", text}}); }

 private:
  /// Parts of characters would all read as U+FFFD, and so share a key.
  static std::string token_name(std::string_view bytes) {
    if (tokenizers::valid_utf8(bytes) == bytes) return std::string(bytes);
    std::string name = "bytes:";
    for (const unsigned char byte : bytes) name += str("\\x{:02x}", byte);
    return name;
  }

  Json whole_members(const Answer& answer) override { return {{"text", answer.text(Part::Kind::content)}}; }
  Json empty_members() override { return {{"text", ""}}; }

  Json scores(const Answer& answer) override {
    Json::array_t names, values, likeliest, offsets;
    int64_t& offset = characters_[answer.index];
    for (const ScoredToken& token : answer.fresh_tokens()) {
      names.emplace_back(token_name(token.bytes));
      offsets.emplace_back(offset);
      offset += std::ranges::count_if(token.bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
      Json& value = values.emplace_back();
      Json& others = likeliest.emplace_back();
      if (!token.log_probability) continue;  // nothing predicts a prompt's first token
      value = *token.log_probability;
      for (const ScoredToken& other : token.alternatives) {
        others[token_name(other.bytes)] = other.log_probability.value_or(0);
      }
      others[token_name(token.bytes)] = value;
    }
    return {{"tokens", std::move(names)},
            {"token_logprobs", std::move(values)},
            {"top_logprobs", std::move(likeliest)},
            {"text_offset", std::move(offsets)}};
  }

  std::map<int64_t, int64_t> characters_;  ///< Told so far, by answer.
};

Query read_choices(const Field& body) {
  Query query = read_settings(body);
  if (body["n"]) query.copies = body["n"].integer(1);
  return query;
}

Reply openai_chat(const Call& call) {
  const Field& body = call.body;
  Query query = read_choices(body);
  query.prompts.emplace_back(read_conversation(call.body, call.options));
  if (body["audio"]) body["audio"].refuse("cannot be used: inferrel answers only in text");
  if (body["web_search_options"]) body["web_search_options"].refuse("cannot be used: inferrel does not search");
  if (body["logprobs"].flag(false)) query.alternatives = read_alternatives(body["top_logprobs"]);
  return generate<ChatNarrator>(call, call.model(), query);
}

Reply openai_complete(const Call& call) {
  const Field& body = call.body;
  Query query = read_choices(body);
  if (body["suffix"].is_blank()) {
    query.prompts = read_prompts(body["prompt"]);
  } else {
    query.prompts.emplace_back(Infill{body["prompt"].string(), body["suffix"].string()});
  }
  if (body["best_of"] && body["best_of"].integer() > query.copies) body["best_of"].refuse("cannot be more than n");
  if (body["logprobs"] && body["logprobs"].json() != false) query.alternatives = read_alternatives(body["logprobs"]);
  // Evaluation harnesses ask for one token after the prompt, and drop the last score whatever it is for.
  query.lists_end_token = true;
  query.echo = body["echo"].flag(false);
  if (query.echo && !body["suffix"].is_blank()) body["echo"].refuse("cannot be used with suffix");
  return generate<TextNarrator>(call, call.model(), query);
}

}  // namespace

std::span<const Route> openai_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/chat/completions", openai_chat},
      {"POST", "/chat/completions", openai_chat},
      {"POST", "/v1/completions", openai_complete},
  };
  return kRoutes;
}

}  // namespace inferrel::server
