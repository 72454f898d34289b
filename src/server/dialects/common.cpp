#include "server/dialects/common.h"

#include <charconv>
#include <ctime>
#include <random>

namespace inferrel::server {
namespace {

constexpr int64_t kMostAlternatives = 100;
constexpr size_t kMostStops = 256;
constexpr size_t kLongestStop = 4096;

/// A number, or false to forbid the token.
float read_bias(const Field& bias) {
  return bias.json() == false ? -std::numeric_limits<float>::infinity() : static_cast<float>(bias.number());
}

void read_biases(const Field& biases, Sampling& sampling) {
  if (biases.is_list()) {
    for (const Field& entry : biases.items()) {
      const std::vector<Field> pair = entry.items();
      if (pair.size() != 2) entry.refuse("must be a token and its bias");
      if (pair[0].is_string()) {
        sampling.text_bias[pair[0].string()] = read_bias(pair[1]);
      } else {
        sampling.logit_bias[pair[0].integer(0, std::numeric_limits<Token>::max())] = read_bias(pair[1]);
      }
    }
    return;
  }
  for (const auto& [key, bias] : biases.members()) {
    Token token = 0;
    const auto [end, fault] = std::from_chars(key.data(), key.data() + key.size(), token);
    const bool is_id = fault == std::errc() && end == key.data() + key.size();
    (is_id ? sampling.logit_bias[token] : sampling.text_bias[std::string(key)]) = read_bias(bias);
  }
}

/// To ignore these would give another text than the one asked for.
void refuse_other_samplers(const Field& settings) {
  static constexpr std::pair<std::string_view, double> kOff[] = {
      {"mirostat", 0}, {"xtc_probability", 0}, {"dynatemp_range", 0}, {"typical_p", 1}};
  for (const auto& [name, off] : kOff) {
    if (const Field field = settings[name]; field && field.number() != off) {
      field.refuse(str("asks for a sampler that inferrel lacks; leave it out, or set it to {}", off));
    }
  }
  if (const Field sigmas = settings["top_n_sigma"]; sigmas && sigmas.number() > 0)
    sigmas.refuse("asks for a sampler that inferrel lacks; leave it out, or set it to -1");
  if (!settings["lora"].is_blank()) settings["lora"].refuse("cannot change by request; start the server with --lora");
}

std::vector<std::string> read_short_list(const Field& list) {
  std::vector<std::string> texts = list.strings();
  if (texts.size() > kMostStops ||
      std::ranges::any_of(texts, [](const std::string& text) { return text.size() > kLongestStop; })) {
    list.refuse(str("may have {} strings of {} bytes at most", kMostStops, kLongestStop));
  }
  return texts;
}

/// A lone string is refused, since llama.cpp would read it as a letter for each sampler.
std::vector<std::string> read_sampler_names(const Field& names) {
  if (!names.is_list()) names.refuse("must be a list of names");
  return read_short_list(names);
}

Sampling read_sampling(const Field& settings) {
  refuse_other_samplers(settings);
  Sampling sampling;
  const auto read = [&](std::string_view name, std::optional<float>& value) {
    if (const Field field = settings[name]) value = static_cast<float>(field.number());
  };
  read("temperature", sampling.temperature);
  read("top_p", sampling.top_p);
  read("min_p", sampling.min_p);
  read("repetition_penalty", sampling.repeat_penalty);
  read("repeat_penalty", sampling.repeat_penalty);
  read("presence_penalty", sampling.presence_penalty);
  read("frequency_penalty", sampling.frequency_penalty);
  read("dry_multiplier", sampling.dry_multiplier);
  read("dry_base", sampling.dry_base);
  if (const Field field = settings["dry_allowed_length"]) sampling.dry_allowed_length = field.integer();
  if (const Field field = settings["dry_penalty_last_n"]) sampling.dry_window = field.integer(-1);
  if (const Field field = settings["dry_sequence_breakers"]) sampling.dry_breakers = read_short_list(field);
  if (const Field field = settings["samplers"]; !field.is_blank()) sampling.order = read_sampler_names(field);
  if (const Field field = settings["top_k"]) sampling.top_k = std::max<int64_t>(field.integer(), 0);
  if (const Field field = settings["repeat_last_n"]) sampling.penalty_window = field.integer(-1);
  if (const Field field = settings["seed"]; field && field.integer() != -1) sampling.seed = field.integer();
  sampling.ignore_end = settings["ignore_eos"].flag(false);
  read_biases(settings["logit_bias"], sampling);
  return sampling;
}

void set_form(AnswerForm& form, const Field& source, AnswerForm::Kind kind, std::string text) {
  if (form.kind != AnswerForm::Kind::free) source.refuse("is a second constraint on the answer; give only one");
  form = {kind, std::move(text)};
}

ToolCall read_tool_call(const Field& call) {
  const Field function = call["function"];
  const Field arguments = function["arguments"];
  std::string text = arguments.is_blank()    ? "{}"
                     : arguments.is_string() ? arguments.string()
                                             : arguments.object().dump();
  return {call["id"].string(""), function["name"].string(), std::move(text)};
}

Message read_message(const Field& message) {
  if (!message["images"].is_blank()) message["images"].refuse("cannot be used: inferrel reads only text");
  Message result{
      .role = message["role"].string(),
      .content = read_text(message["content"]),
      .reasoning =
          message["reasoning_content"].otherwise(message["reasoning"]).otherwise(message["thinking"]).string(""),
      .tool_call_id = message["tool_call_id"].string(""),
      .name = message["name"].otherwise(message["tool_name"]).string("")};
  for (const Field& call : message["tool_calls"].items()) result.tool_calls.push_back(read_tool_call(call));
  return result;
}

Prompt read_prompt(const Field& prompt) {
  if (prompt.is_string()) return prompt.string();
  if (!prompt.is_list()) prompt.refuse("must be a string or a list of token ids");
  MixedPrompt parts;
  for (const Json& item : prompt.json()) {
    if (item.is_string()) {
      parts.emplace_back(item.get<std::string>());
    } else if (is_token(item)) {
      parts.emplace_back(item.get<Token>());
    } else {
      prompt.refuse("must hold only strings and token ids");
    }
  }
  return parts;
}

Json score_json(const ScoredToken& token) {
  return {{"id", token.id},
          {"token", token.bytes},
          {"logprob", token.log_probability.value_or(0)},
          {"bytes", std::vector<uint8_t>(token.bytes.begin(), token.bytes.end())}};
}

}  // namespace

Query read_settings(const Field& settings) {
  Query query;
  query.sampling = read_sampling(settings);
  for (const char* name : {"num_predict", "n_predict", "max_tokens", "max_completion_tokens", "max_output_tokens"}) {
    // -1 is no limit, and -2 the end of the context, which here is the same.
    if (const Field limit = settings[name]; limit && limit.integer(-2) >= 0) query.max_tokens = limit.integer();
  }
  query.stop = read_short_list(settings["stop"].otherwise(settings["stop_sequences"]));
  for (const auto& [name, kind] : {std::pair{"grammar", AnswerForm::Kind::gbnf}, {"regex", AnswerForm::Kind::regex}}) {
    if (const Field text = settings[name]; !text.is_blank()) set_form(query.form, text, kind, text.string());
  }
  if (const Field schema = settings["json_schema"]) {
    set_form(query.form, schema, AnswerForm::Kind::json_schema, schema.object().dump());
  }
  read_format(settings["response_format"], query.form);
  query.use_cache = settings["cache_prompt"].flag(true);
  query.stream = settings["stream"].flag(false);
  return query;
}

int64_t read_alternatives(const Field& count) { return count ? count.integer(0, kMostAlternatives) : 0; }

std::string read_text(const Field& content) {
  if (!content.is_list()) return content.string("");
  std::string text;
  for (const Field& part : content.items()) append_line(text, read_text_part(part));
  return text;
}

std::string read_text_part(const Field& part) {
  if (part.is_string()) return part.string();
  const std::string type = part["type"].string("text");
  if (type == "refusal") return part["refusal"].string();
  if (type == "text" || type.ends_with("_text")) return part["text"].string();
  part.refuse(str("is of type \"{}\", which cannot be used: inferrel reads only text", type));
}

void append_line(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += '\n';
  text += more;
}

Tool read_tool(const Field& function, std::string_view schema_key) {
  const Field schema = function[schema_key];
  return {function["name"].string(), function["description"].string(""), schema ? schema.object().dump() : "",
          function["strict"].flag(false)};
}

void skip_hosted_tool(const ServerOptions& options, const Field& tool) {
  if (options.ignore_unknown_tools) return;
  tool.refuse(
      str("is of type \"{}\", but only functions can be called; leave it out, or start the server with "
          "--ignore-unknown-tools",
          tool["type"].string("")));
}

void read_tool_choice(const Field& choice, Conversation& conversation) {
  if (!choice) return;
  const std::string kind = (choice.is_string() ? choice : choice["type"]).string();
  if (kind == "none") {
    conversation.tool_choice = ToolChoice::none;
  } else if (kind == "required" || kind == "any") {
    conversation.tool_choice = ToolChoice::required;
  } else if (!choice.is_string() && (kind == "function" || kind == "tool" || kind == "custom")) {
    conversation.tool_choice = ToolChoice::named;
    conversation.chosen_tool = choice["function"].otherwise(choice)["name"].string();
  } else if (kind != "auto") {
    choice.refuse("must be auto, none or required, or name a function");
  }
}

Conversation read_conversation(const Field& body, const ServerOptions& options) {
  Conversation conversation;
  for (const Field& message : body["messages"].items()) conversation.messages.push_back(read_message(message));
  if (conversation.messages.empty()) body["messages"].refuse("is missing or empty; give at least one message");
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].string("function") == "function") {
      conversation.tools.push_back(read_tool(tool["function"]));
    } else {
      skip_hosted_tool(options, tool);
    }
  }
  if (body["functions"]) body["functions"].refuse("is the old form of tools; send tools instead");
  read_tool_choice(body["tool_choice"], conversation);
  conversation.parallel_tool_calls = body["parallel_tool_calls"].flag(true);
  conversation.continue_final_message = body["continue_final_message"].flag(options.continue_final_message);
  conversation.reasoning_effort = body["reasoning_effort"].string("");
  if (const Field more = body["chat_template_kwargs"]) conversation.template_arguments = more.object().dump();
  return conversation;
}

void read_format(const Field& format, AnswerForm& form) {
  const std::string type = format["type"].string("text");
  if (type == "text") return;
  if (type != "json_object" && type != "json_schema") format["type"].refuse("must be text, json_object or json_schema");
  const Field schema = format["json_schema"].otherwise(format)["schema"];
  if (type == "json_object" && !schema) return set_form(form, format, AnswerForm::Kind::json_object, "");
  set_form(form, format, AnswerForm::Kind::json_schema, schema.object().dump());
}

std::vector<Prompt> read_prompts(const Field& prompt) {
  if (!prompt || (prompt.is_list() && prompt.is_blank())) prompt.refuse("is missing or empty; give a text");
  if (!prompt.is_list() || std::ranges::any_of(prompt.json(), &Json::is_number)) return {read_prompt(prompt)};
  std::vector<Prompt> prompts;
  for (const Field& item : prompt.items()) prompts.push_back(read_prompt(item));
  return prompts;
}

std::optional<Seconds> read_keep_alive(const Field& field) {
  if (field.is_blank()) return std::nullopt;
  if (!field.is_string()) return Seconds(field.number());
  // "ms" must be tried before "m".
  static constexpr std::pair<std::string_view, double> kUnits[] = {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  std::string_view text = field.string();
  const double sign = text.starts_with('-') ? -1 : 1;
  double total = 0;
  for (text.remove_prefix(sign < 0); !text.empty();) {
    double count = 0;
    const auto [end, fault] = std::from_chars(text.begin(), text.end(), count, std::chars_format::fixed);
    text = {end, text.end()};
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& each) { return text.starts_with(each.first); });
    if (fault != std::errc() || !std::isfinite(count) || (unit == std::end(kUnits) && !text.empty())) {
      field.refuse("must be a number of seconds, or a duration such as 10m");
    }
    total += count * (text.empty() ? 1 : unit->second);
    if (!text.empty()) text.remove_prefix(unit->first.size());
  }
  return Seconds(sign * total);
}

Lease ollama_model(const Call& call) {
  return call.models.acquire(call.model_name(), call.caller, read_keep_alive(call.body["keep_alive"]));
}

int64_t count_prompt(const Call& call, Conversation conversation) {
  return std::ssize(call.model()->requests().prompt_tokens(with_defaults(std::move(conversation), call.options)));
}

Json scores_json(std::span<const ScoredToken> tokens) {
  Json list = Json::array();
  for (const ScoredToken& token : tokens) {
    Json alternatives = Json::array();
    for (const ScoredToken& other : token.alternatives) alternatives.push_back(score_json(other));
    list.emplace_back(score_json(token))["top_logprobs"] = std::move(alternatives);
  }
  return list;
}

Json timings_json(const Usage& usage) {
  Json timings{{"cache_n", usage.cached_tokens}};
  const auto add = [&](const std::string& name, int64_t count, int64_t timed, double seconds) {
    const bool has_rate = timed > 0 && seconds > 0;
    timings[name + "_n"] = count;
    timings[name + "_ms"] = seconds * 1e3;
    timings[name + "_per_token_ms"] = has_rate ? seconds * 1e3 / timed : 0;
    timings[name + "_per_second"] = has_rate ? timed / seconds : 0;
  };
  add("prompt", usage.prompt_tokens - usage.cached_tokens, usage.prompt_tokens - usage.cached_tokens,
      usage.prompt_seconds);
  // The first token comes with the prompt.
  add("predicted", usage.generated_tokens, usage.generated_tokens - 1, usage.generation_seconds);
  timings["draft_n"] = usage.drafted_tokens;
  timings["draft_n_accepted"] = usage.accepted_tokens;
  return timings;
}

std::optional<Json> parsed_arguments(const Part& call) try {
  return parse_json(call.text, "a call");
} catch (const Error&) {
  return std::nullopt;
}

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return str("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

int64_t unix_time(std::chrono::system_clock::time_point time) { return std::chrono::system_clock::to_time_t(time); }

std::string iso_time(std::chrono::system_clock::time_point time) {
  const auto midnight = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::seconds>(time - midnight));
  return str("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", int{date.year()}, unsigned{date.month()}, unsigned{date.day()},
             clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

}  // namespace inferrel::server
