// OpenAI's Responses API, without its stored state.

#include <set>

#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace inferrel::server {
namespace {

/// A custom tool takes free text. The model sees a function with this one parameter.
constexpr const char* kCustomInput = "input";

/// A turn of the assistant comes as several items: reasoning, then a message, then calls.
Message& assistant_turn(std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != "assistant") messages.push_back({"assistant", ""});
  return messages.back();
}

void read_item(const Field& item, std::vector<Message>& messages) {
  const std::string type = item["type"].string("message");
  if (type == "message" && item["role"].string() == "assistant") {
    append_line(assistant_turn(messages).content, read_text(item["content"]));
  } else if (type == "message") {
    messages.push_back({item["role"].string(), read_text(item["content"])});
  } else if (type == "reasoning") {
    const std::string text = read_text(item[item["content"].is_blank() ? "summary" : "content"]);
    if (!text.empty()) append_line(assistant_turn(messages).reasoning, text);
  } else if (type == "function_call" || type == "custom_tool_call") {
    std::string arguments =
        type == "function_call" ? item["arguments"].string() : Json{{kCustomInput, item["input"].string()}}.dump();
    assistant_turn(messages).tool_calls.push_back(
        {item["call_id"].string(), item["name"].string(), arguments.empty() ? "{}" : std::move(arguments)});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back(
        {.role = "tool", .content = read_text(item["output"]), .tool_call_id = item["call_id"].string()});
  } else {
    item.refuse(str("is of type \"{}\", which cannot be used; send messages, reasoning and function calls", type));
  }
}

Tool read_custom_tool(const Field& tool) {
  Json input{{"type", "string"}};
  if (const Field grammar = tool["format"]["definition"]) {
    input["description"] = "It must follow this grammar:\n" + grammar.string();
  }
  const Json schema{
      {"type", "object"}, {"properties", {{kCustomInput, input}}}, {"required", Json::array({kCustomInput})}};
  return {tool["name"].string(), tool["description"].string(""), schema.dump()};
}

Conversation read_input(const Call& call) {
  const Field& body = call.body;
  Conversation conversation;
  if (!body["instructions"].is_blank()) conversation.messages.push_back({"system", body["instructions"].string()});
  const Field input = body["input"];
  if (input.is_string()) {
    conversation.messages.push_back({"user", input.string()});
  } else {
    if (input.is_blank()) input.refuse("is missing or empty; give a text or a list of items");
    for (const Field& item : input.items()) read_item(item, conversation.messages);
  }
  for (const Field& tool : body["tools"].items()) {
    if (const std::string type = tool["type"].string(); type == "function" || type == "custom") {
      conversation.tools.push_back(type == "function" ? read_tool(tool) : read_custom_tool(tool));
    } else {
      skip_hosted_tool(call.options, tool);
    }
  }
  read_tool_choice(body["tool_choice"], conversation);
  conversation.parallel_tool_calls = body["parallel_tool_calls"].flag(true);
  conversation.continue_final_message = false;
  conversation.reasoning_effort = body["reasoning"]["effort"].string("");
  if (const Field more = body["chat_template_kwargs"]) conversation.template_arguments = more.object().dump();
  return conversation;
}

class ResponseNarrator final : public Narrator {
 public:
  ResponseNarrator(const Call& call, const Lease& model, const Query& /*query*/) : id_(random_id("")) {
    const Field& body = call.body;
    Json tools = Json::array();
    for (const Field& tool : body["tools"].items()) {
      const std::string type = tool["type"].string();
      if (type == "custom") custom_tools_.insert(tool["name"].string());
      if (type == "custom" || type == "function") tools.push_back(tool.json());
    }
    response_ = {{"id", "resp_" + id_},
                 {"object", "response"},
                 {"created_at", unix_time()},
                 {"model", model->name()},
                 {"status", "in_progress"},
                 {"error", nullptr},
                 {"incomplete_details", nullptr},
                 {"store", false},
                 {"parallel_tool_calls", body["parallel_tool_calls"].flag(true)},
                 {"tool_choice", body["tool_choice"] ? body["tool_choice"].json() : "auto"},
                 {"tools", std::move(tools)},
                 {"output", Json::array()}};
    for (const char* key : {"instructions", "max_output_tokens", "metadata", "temperature", "top_p", "text"}) {
      response_[key] = body[key].json();
    }
  }

  Json whole(Answers answers) override { return finished(answers[0]); }

  void begin(Answers /*answers*/) override {
    emit("response.created", {{"response", response_}});
    emit("response.in_progress", {{"response", response_}});
  }

  void begin_part(const Answer& answer) override {
    const size_t index = answer.parts.size() - 1;
    emit("response.output_item.added", {{"output_index", index}, {"item", item(answer, index, "in_progress")}});
    const Part& part = answer.parts.back();
    if (part.kind != Part::Kind::call) emit_within(answer, "response.content_part.added", {{"part", content(part)}});
  }

  void piece(const Answer& answer, std::string_view text) override {
    // A custom tool's text is only known once the JSON around it is complete.
    if (!is_custom(answer.parts.back())) emit_text(answer, "delta", {{"delta", text}});
  }

  void end_part(const Answer& answer) override {
    const Part& part = answer.parts.back();
    if (part.kind != Part::Kind::call) {
      emit_text(answer, "done", {{"text", part.text}});
      emit_within(answer, "response.content_part.done", {{"part", content(part)}});
    } else if (is_custom(part)) {
      emit_text(answer, "delta", {{"delta", custom_input(part)}});
      emit_text(answer, "done", {{"input", custom_input(part)}});
    } else {
      emit_text(answer, "done", {{"name", part.name}, {"arguments", part.text}});
    }
    const size_t index = answer.parts.size() - 1;
    emit("response.output_item.done", {{"output_index", index}, {"item", finished_item(answer, index)}});
  }

  void end_answer(const Answer& answer) override {
    emit(answer.is_cut_short() ? "response.incomplete" : "response.completed", {{"response", finished(answer)}});
  }

  void interrupt(const Failure& failure) override {
    response_["status"] = "failed";
    response_["error"] = {{"code", "server_error"}, {"message", failure.what()}};
    emit("response.failed", {{"response", response_}});
  }

 private:
  static Json content(const Part& part) {
    if (part.kind == Part::Kind::reasoning) return {{"type", "reasoning_text"}, {"text", part.text}};
    return {{"type", "output_text"}, {"text", part.text}, {"annotations", Json::array()}};
  }

  static std::string custom_input(const Part& call) {
    const Json arguments = parsed_arguments(call).value_or(Json());
    return arguments.contains(kCustomInput) && arguments[kCustomInput].is_string()
               ? arguments[kCustomInput].get<std::string>()
               : call.text;
  }

  bool is_custom(const Part& part) const { return part.kind == Part::Kind::call && custom_tools_.contains(part.name); }

  std::string item_id(const Answer& answer, size_t index) const {
    const Part::Kind kind = answer.parts[index].kind;
    return str("{}_{}{}", kind == Part::Kind::call ? "fc" : kind == Part::Kind::content ? "msg" : "rs", id_, index);
  }

  Json item(const Answer& answer, size_t index, std::string_view status) const {
    const Part& part = answer.parts[index];
    Json result{{"id", item_id(answer, index)}, {"status", status}};
    if (part.kind == Part::Kind::call) {
      result.update({{"call_id", part.id}, {"name", part.name}});
      result.update(is_custom(part) ? Json{{"type", "custom_tool_call"}, {"input", custom_input(part)}}
                                    : Json{{"type", "function_call"}, {"arguments", part.text}});
      return result;
    }
    result.update(part.kind == Part::Kind::content ? Json{{"type", "message"}, {"role", "assistant"}}
                                                   : Json{{"type", "reasoning"}, {"summary", Json::array()}});
    result["content"] = part.text.empty() ? Json::array() : Json::array({content(part)});
    return result;
  }

  Json finished_item(const Answer& answer, size_t index) const {
    return item(answer, index, answer.is_cut_short() && index + 1 == answer.parts.size() ? "incomplete" : "completed");
  }

  Json finished(const Answer& answer) const {
    Json response = response_;
    response["status"] = answer.is_cut_short() ? "incomplete" : "completed";
    if (answer.is_cut_short()) response["incomplete_details"] = {{"reason", "max_output_tokens"}};
    for (size_t index = 0; index < answer.parts.size(); ++index) {
      response["output"].push_back(finished_item(answer, index));
    }
    const Usage& usage = answer.usage;
    response["usage"] = {{"input_tokens", usage.prompt_tokens},
                         {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
                         {"output_tokens", usage.generated_tokens},
                         {"output_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}},
                         {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
    return response;
  }

  void emit(std::string_view type, Json members) {
    members["sequence_number"] = events_++;
    send(type, members);
  }

  /// An event about what is inside the latest item.
  void emit_within(const Answer& answer, std::string_view type, Json members) {
    const size_t index = answer.parts.size() - 1;
    members.update({{"item_id", item_id(answer, index)}, {"output_index", index}});
    if (answer.parts.back().kind != Part::Kind::call) members["content_index"] = 0;
    emit(type, std::move(members));
  }

  void emit_text(const Answer& answer, std::string_view stage, Json members) {
    const Part& part = answer.parts.back();
    if (part.kind == Part::Kind::content) members["logprobs"] = Json::array();
    const char* subject = part.kind == Part::Kind::content     ? "output_text"
                          : part.kind == Part::Kind::reasoning ? "reasoning_text"
                          : is_custom(part)                    ? "custom_tool_call_input"
                                                               : "function_call_arguments";
    emit_within(answer, str("response.{}.{}", subject, stage), std::move(members));
  }

  std::string id_;
  std::set<std::string> custom_tools_;
  Json response_;
  int64_t events_ = 0;
};

Reply respond(const Call& call) {
  const Field& body = call.body;
  for (const char* key : {"previous_response_id", "conversation", "prompt"}) {
    if (body[key]) body[key].refuse("cannot be used, since nothing is stored; send the whole conversation as input");
  }
  if (body["background"].flag(false)) body["background"].refuse("cannot be used, since nothing is stored");
  if (read_alternatives(body["top_logprobs"]) > 0) body["top_logprobs"].refuse("works only in /v1/chat/completions");
  Query query = read_settings(body);
  read_format(body["text"]["format"], query.form);
  query.prompts.emplace_back(read_input(call));
  return generate<ResponseNarrator>(call, call.model(), query);
}

Reply count_input_tokens(const Call& call) {
  return json_reply({{"object", "response.input_tokens"}, {"input_tokens", count_prompt(call, read_input(call))}});
}

}  // namespace

std::span<const Route> responses_routes() {
  static constexpr Route kRoutes[] = {
      {"POST", "/v1/responses", respond},
      {"POST", "/responses", respond},
      {"POST", "/v1/responses/input_tokens", count_input_tokens},
  };
  return kRoutes;
}

}  // namespace inferrel::server
