// The routes that say how the server is doing, and its page.

#include "server/dialects/common.h"
#include "server/dialects/routes.h"
#include "server/page/chat_page.h"

namespace inferrel::server {
namespace {

/// Clients compare this with the releases of Ollama that brought the features which they need.
constexpr const char* kOllamaVersion = "0.13.0";

Reply root(const Call& call) {
  // Ollama's clients look for its greeting, and only a browser asks for HTML.
  if (!call.options.chat_page || call.http.headers["accept"].find("text/html") == std::string_view::npos) {
    return {200, "text/plain; charset=utf-8", "inferrel answers here as if Ollama is running"};
  }
  Reply page{200, "text/html; charset=utf-8", std::string(chat_page())};
  page.headers.add("Content-Security-Policy", "frame-ancestors 'none'");
  return page;
}

Reply health(const Call& /*call*/) { return json_reply({{"status", "ok"}}); }

Reply version(const Call& call) {
  return json_reply({{"version", kOllamaVersion}, {"inferrel", call.options.version}});
}

Json default_settings(const Call& call, const Model& model) {
  Request request{.prompt = {}, .sampling = model.default_sampling()};
  request.max_tokens = call.options.max_tokens.value_or(request.max_tokens);
  apply_sampling(call.options.sampling, {}, model, request);
  const SamplingOptions& sampling = request.sampling;
  return {{"n_predict", request.max_tokens == Request().max_tokens ? -1 : request.max_tokens},
          {"temperature", sampling.temperature},
          {"top_k", sampling.top_k},
          {"top_p", sampling.top_p},
          {"min_p", sampling.min_p},
          {"repeat_last_n", sampling.penalty_window},
          {"repeat_penalty", sampling.repeat_penalty},
          {"presence_penalty", sampling.presence_penalty},
          {"frequency_penalty", sampling.frequency_penalty}};
}

Reply properties(const Call& call) {
  Json result{{"build_info", "inferrel " + call.options.version},
              {"modalities", {{"vision", false}, {"audio", false}}}};
  if (!call.models.has_sole_model() && call.model_name().empty()) return json_reply(result);
  const Lease model = call.model();
  std::string source;
  if (model->generates()) {
    if (const std::optional<ChatTemplate>& chat = model->requests().chat_template()) source = chat->source();
  }
  const auto spelled = [&](std::optional<Token> token) { return token ? model->token_text(*token) : ""; };
  result.update({{"default_generation_settings",
                  {{"n_ctx", model->context_length()}, {"params", default_settings(call, model->model())}}},
                 {"total_slots", model->generates() ? model->service().parallel() : 0},
                 {"model_alias", model->name()},
                 {"model_path", model->model().definition().checkpoint.path.string()},
                 {"chat_template", source},
                 {"bos_token", model->generates() ? spelled(model->tokenizer().bos()) : ""},
                 {"eos_token", model->generates() ? spelled(model->tokenizer().eos()) : ""}});
  return json_reply(result);
}

Reply slots(const Call& call) {
  if (!call.options.slots) throw Failure(501, "this route is off; start the server without --no-slots");
  const ModelPool::Listing model = call.models.find(call.model_name());
  const std::vector<ContextStatus::Running>& running = model.status.running;
  Json list = Json::array();
  for (int64_t id = 0; id < model.parallel; ++id) {
    Json slot{{"id", id}, {"n_ctx", model.context_length}, {"is_processing", id < std::ssize(running)}};
    if (id < std::ssize(running)) {
      slot.update({{"id_task", running[id].id},
                   {"n_prompt_tokens", running[id].prompt_tokens},
                   {"n_evaluated", running[id].evaluated_tokens},
                   {"n_decoded", running[id].generated_tokens}});
    }
    list.push_back(std::move(slot));
  }
  return json_reply(list);
}

Reply metrics(const Call& call) {
  if (!call.options.metrics) throw Failure(501, "this route is off; start the server with --metrics");
  const ModelPool::Activity now = call.models.activity();
  const Usage& total = now.total;
  std::string text;
  const auto add = [&](std::string_view name, auto value, std::string_view help) {
    text += str("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help, name.ends_with("_total") ? "counter" : "gauge",
                value);
  };
  const auto rate = [](int64_t tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; };
  const int64_t evaluated = total.prompt_tokens - total.cached_tokens;
  add("llamacpp:prompt_tokens_total", evaluated, "Prompt tokens that were not cached.");
  add("llamacpp:prompt_seconds_total", total.prompt_seconds, "Time on prompts, summed over requests.");
  add("llamacpp:tokens_predicted_total", total.generated_tokens, "Tokens generated.");
  add("llamacpp:tokens_predicted_seconds_total", total.generation_seconds, "Time on answers, summed over requests.");
  add("llamacpp:prompt_tokens_seconds", rate(evaluated, total.prompt_seconds), "Mean speed of a prompt.");
  add("llamacpp:predicted_tokens_seconds", rate(total.generated_tokens, total.generation_seconds),
      "Mean speed of an answer.");
  add("llamacpp:requests_processing", now.running, "Requests that run.");
  add("llamacpp:requests_deferred", now.waiting, "Requests that wait.");
  add("inferrel:cached_tokens_total", total.cached_tokens, "Prompt tokens that were cached.");
  add("inferrel:drafted_tokens_total", total.drafted_tokens, "Tokens guessed ahead.");
  add("inferrel:accepted_tokens_total", total.accepted_tokens, "Guesses that were right.");
  add("inferrel:state_bytes", now.state_bytes, "Memory of requests and of the prefix cache.");
  add("inferrel:free_bytes", call.options.opener.device->free_memory(), "Memory that the device has left.");
  add("inferrel:loaded_models", now.loaded_models, "Models in memory.");
  return {200, "text/plain; version=0.0.4", std::move(text)};
}

}  // namespace

std::span<const Route> status_routes() {
  static constexpr Route kRoutes[] = {
      {.method = "GET", .path = "/", .handler = root, .needs_key = false},
      {.method = "GET", .path = "/health", .handler = health, .needs_key = false},
      {.method = "GET", .path = "/v1/health", .handler = health, .needs_key = false},
      {"GET", "/api/version", version, ErrorStyle::ollama},
      {"GET", "/props", properties},
      {"GET", "/slots", slots},
      {"GET", "/metrics", metrics},
  };
  return kRoutes;
}

}  // namespace inferrel::server
