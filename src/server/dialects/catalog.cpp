// The routes that list, describe and download models.

#include <openssl/sha.h>

#include "base/strings.h"
#include "loading/locate.h"
#include "loading/model_file.h"
#include "server/dialects/common.h"
#include "server/dialects/routes.h"

namespace inferrel::server {
namespace {

using Listing = ModelPool::Listing;

/// A model whose files are unusable is still listed, and a request for it says what is wrong.
ModelSummary summary_or_blank(const Call& call, const Listing& model) try {
  return call.models.summary(model.source.name);
} catch (const Failure&) {
  return {};
}

/// With the members that OpenAI's, Anthropic's and llama.cpp's clients each need.
Json model_json(const Call& call, const Listing& model) {
  const ModelSummary summary = summary_or_blank(call, model);
  Json result{
      {"id", model.source.name},
      {"object", "model"},
      {"created", unix_time(summary.modified)},
      {"owned_by", "inferrel"},
      {"type", "model"},
      {"display_name", model.source.name},
      {"created_at", iso_time(summary.modified)},
      {"aliases", model.source.aliases},
      {"status", {{"value", model.is_loaded ? "loaded" : "unloaded"}}},
      {"meta", {{"n_ctx_train", summary.context_length}, {"n_params", summary.parameters}, {"size", summary.bytes}}}};
  result["meta"]["capabilities"] = summary.capabilities.names();
  if (model.is_loaded) result["meta"]["n_ctx"] = model.context_length;
  return result;
}

Reply list_models(const Call& call) {
  Json data = Json::array();
  for (const Listing& model : call.models.list()) data.push_back(model_json(call, model));
  return json_reply({{"object", "list"}, {"data", std::move(data)}, {"has_more", false}});
}

Reply describe_model(const Call& call) {
  constexpr std::string_view kStart = "/v1/models/";
  const std::string name = call.http.path.substr(call.options.path_prefix.size() + kStart.size());
  return name.empty() ? list_models(call) : json_reply(model_json(call, call.models.find(name)));
}

Json details_json(const ModelSummary& summary) {
  const auto parameters = static_cast<double>(summary.parameters);
  return {{"parent_model", ""},
          {"format", summary.is_gguf ? "gguf" : "safetensors"},
          {"family", summary.architecture},
          {"families", Json::array({summary.architecture})},
          {"parameter_size", parameters < 1e9 ? str("{:.0f}M", parameters / 1e6) : str("{:.1f}B", parameters / 1e9)},
          {"quantization_level", summary.weight_type}};
}

/// Clients tell models apart by it. It is of the file's identity, since hashing the weights would take minutes.
std::string digest_of(const Listing& model, const ModelSummary& summary) {
  const std::string identity = str("{} {} {}", model.source.path.string(), summary.bytes, unix_time(summary.modified));
  unsigned char digest[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(identity.data()), identity.size(), digest);
  return to_hex(std::as_bytes(std::span(digest)));
}

Json tag_json(const Call& call, const Listing& model) {
  const ModelSummary summary = summary_or_blank(call, model);
  const std::string& name = model.source.name;
  const std::string tagged = name.find(':') == std::string::npos ? name + ":latest" : name;
  return {{"name", tagged},
          {"model", tagged},
          {"modified_at", iso_time(summary.modified)},
          {"size", summary.bytes},
          {"digest", digest_of(model, summary)},
          {"details", details_json(summary)}};
}

Reply list_tags(const Call& call) {
  Json models = Json::array();
  for (const Listing& model : call.models.list()) models.push_back(tag_json(call, model));
  return json_reply({{"models", std::move(models)}});
}

Reply list_loaded(const Call& call) {
  constexpr Seconds kForEver = std::chrono::years(100);
  const bool on_cpu = call.options.opener.device->name().starts_with("cpu");
  Json models = Json::array();
  for (const Listing& model : call.models.list()) {
    if (!model.is_loaded) continue;
    const auto left = std::chrono::ceil<std::chrono::seconds>(std::min(model.time_left.value_or(kForEver), kForEver));
    Json& entry = models.emplace_back(tag_json(call, model));
    entry.update({{"expires_at", iso_time(std::chrono::system_clock::now() + left)},
                  {"size_vram", on_cpu ? Json(0) : entry["size"]},
                  {"context_length", model.context_length}});
  }
  return json_reply({{"models", std::move(models)}});
}

std::string ollama_name(const Call& call) { return call.body["model"].otherwise(call.body["name"]).string(""); }

bool can_infill(const Checkpoint& checkpoint) {
  return InfillTokens::of(checkpoint.metadata, Tokenizer(checkpoint)).has_value();
}

Reply show(const Call& call) {
  const Listing model = call.models.find(ollama_name(call));
  const ModelSummary summary = call.models.summary(model.source.name);
  Json info{{"general.architecture", summary.architecture}, {"general.parameter_count", summary.parameters}};
  for (const auto& [key, value] : summary.settings.entries()) {
    if (key.starts_with("general.") || key.starts_with(summary.architecture + ".")) {
      info[key] = std::visit([](const auto& setting) { return Json(setting); }, value);
    }
  }
  // Clients plan their prompts by this, so it must be the length that will be accepted.
  if (model.context_length > 0) info[summary.architecture + ".context_length"] = model.context_length;
  Json capabilities = Json::array();
  const auto add = [&](bool has, const char* name) {
    if (has) capabilities.push_back(name);
  };
  add(summary.capabilities.generate, "completion");
  add(summary.capabilities.generate && !summary.chat_template.empty(), "tools");
  add(summary.chat_template.find("think") != std::string::npos, "thinking");
  add(summary.capabilities.generate && can_infill(call.options.opener.define(model.source.path).checkpoint), "insert");
  add(summary.capabilities.embed_text || summary.capabilities.embed_audio, "embedding");
  return json_reply({{"modelfile", ""},
                     {"parameters", model.context_length > 0 ? str("num_ctx {}", model.context_length) : ""},
                     {"template", summary.chat_template},
                     {"details", details_json(summary)},
                     {"model_info", std::move(info)},
                     {"capabilities", std::move(capabilities)},
                     {"modified_at", iso_time(summary.modified)}});
}

/// Downloads a hub model unless its name is served already, and tells of each hundredth of a file.
void download(const std::string& name, ModelPool& models, const Caller& caller,
              const std::function<void(const Json&)>& tell) {
  if (models.knows(name)) return;
  int64_t told = -1;
  const auto progress = [&](std::string_view file, int64_t done, int64_t total) {
    caller.check();
    const int64_t percent = 100 * done / std::max<int64_t>(total, 1);
    if (std::exchange(told, percent) == percent) return;
    tell({{"status", str("pulling {}", file)}, {"digest", file}, {"total", total}, {"completed", done}});
  };
  models.add({name, locate_hub_model(name, {.progress = progress})});
}

Reply pull(const Call& call) {
  const std::string name = ollama_name(call);
  if (!call.options.pool.allow_downloads && !call.models.knows(name)) {
    throw Failure(403, str("model \"{}\" is not served here, and requests may not download others; start the server "
                           "with it, or with --allow-pull",
                           printable(name)));
  }
  const Json success{{"status", "success"}};
  if (!call.body["stream"].flag(true)) {
    download(name, call.models, call.caller, [](const Json& /*progress*/) {});
    return json_reply(success);
  }
  Reply reply{.content_type = "application/x-ndjson"};
  reply.stream = [name, success, &models = call.models, caller = call.caller](const Writer& write) {
    const auto tell = [&](const Json& line) { write(dump(line) + "\n"); };
    try {
      download(name, models, caller, tell);
      tell(success);
    } catch (...) {
      tell(error_json(as_failure(std::current_exception(), 400), ErrorStyle::ollama));
    }
  };
  return reply;
}

Reply refuse_changes(const Call& /*call*/) {
  throw Failure(501, "requests cannot change the models' files; put models in the folder of --models-dir");
}

}  // namespace

std::span<const Route> catalog_routes() {
  static constexpr Route kRoutes[] = {
      {"GET", "/v1/models", list_models},
      {"GET", "/models", list_models},
      {"GET", "/v1/models/", describe_model},
      {"GET", "/api/tags", list_tags, ErrorStyle::ollama},
      {"GET", "/api/ps", list_loaded, ErrorStyle::ollama},
      {"POST", "/api/show", show, ErrorStyle::ollama},
      {"POST", "/api/pull", pull, ErrorStyle::ollama},
      {"POST", "/api/create", refuse_changes, ErrorStyle::ollama},
      {"POST", "/api/copy", refuse_changes, ErrorStyle::ollama},
      {"POST", "/api/push", refuse_changes, ErrorStyle::ollama},
      {"DELETE", "/api/delete", refuse_changes, ErrorStyle::ollama},
  };
  return kRoutes;
}

}  // namespace inferrel::server
