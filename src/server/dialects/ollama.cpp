// Ollama's /api/chat and /api/generate.

#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace inferrel::server {
namespace {

/// A line of either route's reply.
Json reply_line(const std::string& model, bool is_chat, std::string_view content, std::string_view thinking) {
  Json text = is_chat ? Json{{"role", "assistant"}, {"content", content}} : Json{{"response", content}};
  if (!thinking.empty()) text["thinking"] = thinking;
  Json result{{"model", model}, {"created_at", iso_time()}, {"done", false}};
  result.update(is_chat ? Json{{"message", text}} : text);
  return result;
}

bool is_chat(const Call& call) { return call.http.path.ends_with("chat") || call.http.path.ends_with("chat/"); }

class LineNarrator final : public Narrator {
 public:
  LineNarrator(const Call& call, const Lease& model, const Query& query)
      : model_(call.body["model"].string(model->name())),
        is_chat_(is_chat(call)),
        scored_(query.alternatives.has_value()),
        start_(call.start),
        load_time_(Clock::now() - call.start) {}

  Json whole(Answers answers) override {
    const Answer& answer = answers[0];
    Json result = last_line(answer, answer.text(Part::Kind::content), answer.text(Part::Kind::reasoning));
    for (const Part& part : answer.parts) add_call(part, result);
    return result;
  }

  void piece(const Answer& answer, std::string_view text) override {
    const Part::Kind kind = answer.parts.back().kind;
    if (kind == Part::Kind::call) return;
    const bool thinks = kind == Part::Kind::reasoning;
    write_line(with_scores(reply_line(model_, is_chat_, thinks ? "" : text, thinks ? text : ""), answer));
  }

  void end_part(const Answer& answer) override {
    if (Json result = reply_line(model_, is_chat_, "", ""); add_call(answer.parts.back(), result)) write_line(result);
  }

  void end_answer(const Answer& answer) override { write_line(last_line(answer, "", "")); }
  void interrupt(const Failure& failure) override { write_line(error_json(failure, ErrorStyle::ollama)); }
  /// These streams have no comments, but a line may be empty of text.
  void keep_alive() override { write_line(reply_line(model_, is_chat_, "", "")); }
  std::string stream_type() const override { return "application/x-ndjson"; }

 private:
  void write_line(const Json& value) { write(dump(value) + "\n"); }

  /// Calls come whole here, so one that was cut short is left out.
  bool add_call(const Part& part, Json& result) {
    const std::optional<Json> arguments = part.kind == Part::Kind::call ? parsed_arguments(part) : std::nullopt;
    if (!arguments) return false;
    result["message"]["tool_calls"].push_back(
        {{"id", part.id}, {"function", {{"index", calls_++}, {"name", part.name}, {"arguments", *arguments}}}});
    return true;
  }

  Json with_scores(Json result, const Answer& answer) const {
    if (scored_) result["logprobs"] = scores_json(answer.fresh_tokens());
    return result;
  }

  Json last_line(const Answer& answer, std::string_view content, std::string_view thinking) const {
    Json result = with_scores(reply_line(model_, is_chat_, content, thinking), answer);
    result.update({{"done", true},
                   {"done_reason", answer.is_cut_short() ? "length" : "stop"},
                   {"total_duration", nanoseconds(Clock::now() - start_)},
                   {"load_duration", nanoseconds(load_time_)},
                   {"prompt_eval_count", answer.usage.prompt_tokens},
                   {"prompt_eval_duration", nanoseconds(Seconds(answer.usage.prompt_seconds))},
                   {"eval_count", answer.usage.generated_tokens},
                   {"eval_duration", nanoseconds(Seconds(answer.usage.generation_seconds))}});
    return result;
  }

  std::string model_;
  bool is_chat_;
  bool scored_;
  Clock::time_point start_;
  Seconds load_time_;
  int64_t calls_ = 0;
};

Query read_query(const Field& body) {
  Query query = read_settings(body["options"]);
  query.stream = body["stream"].flag(true);
  if (const Field format = body["format"]; format.json() == "json") {
    query.form = {AnswerForm::Kind::json_object};
  } else if (!format.is_blank()) {
    query.form = {AnswerForm::Kind::json_schema, format.object().dump()};
  }
  if (body["logprobs"].flag(false)) query.alternatives = read_alternatives(body["top_logprobs"]);
  return query;
}

/// True, false, or an effort such as "low".
Conversation with_thinking(Conversation conversation, const Field& think) {
  if (think) conversation.thinking = think.is_string() || think.flag(false);
  if (think.is_string()) conversation.reasoning_effort = think.string();
  return conversation;
}

/// A request without a prompt only loads its model, or with a `keep_alive` of 0 unloads it.
Reply load_or_unload(const Call& call) {
  const bool unloads = read_keep_alive(call.body["keep_alive"]) == Seconds(0);
  if (unloads) {
    call.models.unload(call.model_name());
  } else {
    ollama_model(call);
  }
  Json result = reply_line(call.model_name(), is_chat(call), "", "");
  result.update({{"done", true}, {"done_reason", unloads ? "unload" : "load"}});
  return json_text_reply(dump(result) + "\n");
}

Reply ollama_chat(const Call& call) {
  if (call.body["messages"].is_blank()) return load_or_unload(call);
  Query query = read_query(call.body);
  query.prompts.emplace_back(with_thinking(read_conversation(call.body, call.options), call.body["think"]));
  return generate<LineNarrator>(call, ollama_model(call), query);
}

Reply ollama_generate(const Call& call) {
  const Field& body = call.body;
  if (!body["images"].is_blank()) body["images"].refuse("cannot be used: inferrel reads only text");
  if (!body["context"].is_blank()) body["context"].refuse("cannot be used; send the conversation to /api/chat");
  if (!body["template"].is_blank()) body["template"].refuse("cannot be used; send the whole prompt with raw: true");
  if (body["prompt"].is_blank() && body["suffix"].is_blank()) return load_or_unload(call);
  Query query = read_query(body);
  const std::string prompt = body["prompt"].string("");
  const std::string system = body["system"].string("");
  Lease model = ollama_model(call);
  if (!body["suffix"].is_blank()) {
    query.prompts.emplace_back(Infill{prompt, body["suffix"].string()});
  } else if (body["raw"].flag(false) || (system.empty() && !model->requests().chat_template())) {
    query.prompts.emplace_back(prompt);
  } else {
    Conversation conversation;
    if (!system.empty()) conversation.messages.push_back({"system", system});
    conversation.messages.push_back({"user", prompt});
    query.prompts.emplace_back(with_thinking(std::move(conversation), body["think"]));
  }
  return generate<LineNarrator>(call, std::move(model), query);
}

}  // namespace

std::span<const Route> ollama_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/api/chat", ollama_chat, ErrorStyle::ollama},
      {"POST", "/api/generate", ollama_generate, ErrorStyle::ollama},
  };
  return kRoutes;
}

}  // namespace inferrel::server
