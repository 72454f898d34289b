// Anthropic's Messages API.

#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace inferrel::server {
namespace {

/// Claude Code opens its system prompt with a line that changes on each request, which would defeat the cache.
std::string without_billing_line(std::string system) {
  if (!system.starts_with("x-anthropic-billing-header:")) return system;
  const size_t end = system.find('\n');
  return end == std::string::npos ? "" : system.substr(end + 1);
}

/// The results of calls are blocks of the user's turn here, and messages of their own everywhere else.
void read_turn(const Field& turn, std::vector<Message>& messages) {
  Message message{turn["role"].string(), ""};
  const Field content = turn["content"];
  if (!content.is_list()) return messages.push_back({message.role, content.string()});
  bool has_results = false;
  for (const Field& block : content.items()) {
    const std::string type = block["type"].string();
    if (type == "tool_use") {
      message.tool_calls.push_back({block["id"].string(), block["name"].string(), block["input"].object().dump()});
    } else if (type == "tool_result") {
      has_results = true;
      messages.push_back(
          {.role = "tool", .content = read_text(block["content"]), .tool_call_id = block["tool_use_id"].string()});
    } else if (type == "thinking") {
      message.reasoning += block["thinking"].string();
    } else if (type != "redacted_thinking") {
      append_line(message.content, read_text_part(block));
    }
  }
  if (!has_results || !message.content.empty()) messages.push_back(std::move(message));
}

Conversation read_messages(const Call& call) {
  const Field& body = call.body;
  Conversation conversation;
  if (std::string system = without_billing_line(read_text(body["system"])); !system.empty()) {
    conversation.messages.push_back({"system", std::move(system)});
  }
  if (body["messages"].is_blank()) body["messages"].refuse("is missing or empty; give at least one message");
  for (const Field& turn : body["messages"].items()) read_turn(turn, conversation.messages);
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].string("custom") == "custom") {
      conversation.tools.push_back(read_tool(tool, "input_schema"));
    } else {
      skip_hosted_tool(call.options, tool);
    }
  }
  read_tool_choice(body["tool_choice"], conversation);
  conversation.parallel_tool_calls = !body["tool_choice"]["disable_parallel_tool_use"].flag(false);
  conversation.continue_final_message = call.options.continue_final_message;
  // In this API a model thinks only when asked to.
  conversation.thinking =
      body["thinking"] ? body["thinking"]["type"].string() != "disabled" : call.options.thinking.value_or(false);
  if (*conversation.thinking) conversation.reasoning_effort = body["output_config"]["effort"].string("");
  return conversation;
}

class MessageNarrator final : public Narrator {
 public:
  MessageNarrator(const Call& /*call*/, const Lease& model, const Query& /*query*/)
      : id_(random_id("msg_")), model_(model->name()) {}

  Json whole(Answers answers) override {
    Json result = message(answers[0]);
    for (const Part& part : answers[0].parts) result["content"].push_back(block(part));
    result.update(stop(answers[0]));
    return result;
  }

  void begin(Answers answers) override { send("message_start", {{"message", message(answers[0])}}); }

  void begin_part(const Answer& answer) override {
    send("content_block_start", {{"index", answer.parts.size() - 1}, {"content_block", block(answer.parts.back())}});
  }

  void piece(const Answer& answer, std::string_view text) override {
    switch (answer.parts.back().kind) {
      case Part::Kind::content: return send_delta(answer, "text_delta", "text", text);
      case Part::Kind::reasoning: return send_delta(answer, "thinking_delta", "thinking", text);
      case Part::Kind::call: return send_delta(answer, "input_json_delta", "partial_json", text);
    }
  }

  void end_part(const Answer& answer) override {
    if (answer.parts.back().kind == Part::Kind::reasoning) send_delta(answer, "signature_delta", "signature", "");
    send("content_block_stop", {{"index", answer.parts.size() - 1}});
  }

  void end_answer(const Answer& answer) override {
    send("message_delta", {{"delta", stop(answer)}, {"usage", usage(answer.usage)}});
    send("message_stop", Json::object());
  }

  void interrupt(const Failure& failure) override { send("error", error_json(failure, ErrorStyle::anthropic)); }
  void keep_alive() override { send("ping", Json::object()); }

 private:
  static Json usage(const Usage& usage) {
    return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
            {"cache_read_input_tokens", usage.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"output_tokens", usage.generated_tokens}};
  }

  static Json block(const Part& part) {
    if (part.kind == Part::Kind::content) return {{"type", "text"}, {"text", part.text}};
    if (part.kind == Part::Kind::reasoning) return {{"type", "thinking"}, {"thinking", part.text}, {"signature", ""}};
    return {{"type", "tool_use"},
            {"id", part.id},
            {"name", part.name},
            {"input", parsed_arguments(part).value_or(Json::object())}};
  }

  static Json stop(const Answer& answer) {
    const bool at_string = answer.ending == Ending::stop_string;
    const char* reason = answer.is_cut_short()            ? "max_tokens"
                         : answer.ending == Ending::calls ? "tool_use"
                         : at_string                      ? "stop_sequence"
                                                          : "end_turn";
    return {{"stop_reason", reason}, {"stop_sequence", at_string ? Json(answer.stop_string) : Json()}};
  }

  Json message(const Answer& answer) const {
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model_},
            {"content", Json::array()},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr},
            {"usage", usage(answer.usage)}};
  }

  void send_delta(const Answer& answer, const char* type, const char* key, std::string_view text) {
    send("content_block_delta", {{"index", answer.parts.size() - 1}, {"delta", {{"type", type}, {key, text}}}});
  }

  std::string id_;
  std::string model_;
};

Reply create_message(const Call& call) {
  Query query = read_settings(call.body);
  read_format(call.body["output_config"]["format"].otherwise(call.body["output_format"]), query.form);
  query.prompts.emplace_back(read_messages(call));
  return generate<MessageNarrator>(call, call.model(), query);
}

Reply count_tokens(const Call& call) { return json_reply({{"input_tokens", count_prompt(call, read_messages(call))}}); }

}  // namespace

std::span<const Route> anthropic_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/messages", create_message, ErrorStyle::anthropic},
      {"POST", "/v1/messages/count_tokens", count_tokens, ErrorStyle::anthropic},
  };
  return kRoutes;
}

}  // namespace inferrel::server
