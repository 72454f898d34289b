#include "cli/serve.h"

#include <cstdio>

#include "backends/devices.h"
#include "base/signals.h"
#include "base/strings.h"
#include "cli/console.h"
#include "cli/open_embedding.h"
#include "cli/open_model.h"
#include "cli/overrides.h"
#include "cli/ranks.h"
#include "loading/model_loader.h"
#include "server/model_folder.h"
#include "server/server.h"

namespace inferrel::cli {
namespace {

constexpr int64_t kMiB = 1 << 20;

/// Trimmed, and without the empty ones.
std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (!trimmed(part).empty()) parts.push_back(trimmed(part));
  }
  return parts;
}

/// Finds the model, downloading it if need be. One that is not named by its path keeps the name that was given.
server::ModelSource model_source(CommonArguments common, const std::string& given, const std::string& aliases) {
  common.model = given;
  const std::filesystem::path path = locate(common);
  std::vector<std::string> names = split(aliases, ',');
  if (names.empty()) return {path == given ? server::name_of_model(path) : given, path};
  return {names[0], path, {names.begin() + 1, names.end()}};
}

server::PoolOptions pool_options(const CommonArguments& common, const ServeArguments& arguments) {
  std::vector<std::string> models = arguments.models;
  if (!arguments.hub_model.empty()) models.push_back(arguments.hub_model);
  if (!arguments.hub_file.empty()) {
    if (models.size() != 1) fail("--hf-file picks a file of one hub model; give one -hf, or write owner/name:FILE");
    models[0] = models[0].substr(0, models[0].find(':')) + ":" + arguments.hub_file;
  }
  if (models.empty() && arguments.models_dir.empty() && !arguments.allow_pull) {
    fail("there is nothing to serve; give a model, or --models-dir");
  }
  if (arguments.aliases.size() > models.size())
    fail("there is an --alias too many; put commas between a model's names");
  if (!arguments.context.draft_model.empty() && (models.size() != 1 || !arguments.models_dir.empty())) {
    fail("a draft model belongs to one model; serve that one alone, or drop -md");
  }
  if (has_ranks() && (models.size() != 1 || !arguments.models_dir.empty() || arguments.allow_pull)) {
    fail("several ranks serve one model; name one, without --models-dir or --allow-pull");
  }
  server::PoolOptions pool{.models = {},
                           .folder = arguments.models_dir,
                           .most_loaded = arguments.models_max,
                           .idle_time = std::optional<server::Seconds>(arguments.idle_seconds),
                           .allow_downloads = arguments.allow_pull};
  for (size_t index = 0; index < models.size(); ++index) {
    const std::string aliases = index < arguments.aliases.size() ? arguments.aliases[index] : "";
    pool.models.push_back(model_source(common, models[index], aliases));
  }
  return pool;
}

server::ModelOpener model_opener(const CommonArguments& common, const ServeArguments& arguments) {
  server::ModelOpener opener;
  DefinitionOptions options = definition_options(common);
  options.context = arguments.context.length;
  // A reranker is known by its head.
  if (arguments.pooling != "rank") options.pooling = parse_pooling(arguments.pooling);
  opener.define = [options, &common, &arguments](const std::filesystem::path& path) {
    Definition definition = define_model(overridden(open_checkpoint(path), common.overrides), options);
    if (definition.capabilities.generate) apply_cache_types(arguments.context, definition);
    return definition;
  };
  opener.context_options = [&, sampling = read_sampling(arguments.sampling)](const Model& model) {
    // A bad flag should stop the server, and not be blamed on each request.
    Request probe;
    server::apply_sampling(sampling, {}, model, probe);
    probe.sampling.validate(model.network().vocabulary);
    return context_options(common, arguments.context, model);
  };
  opener.quantizes = options.quantization.has_value();
  opener.precision = common.precision == "f32" ? Precision::f32 : Precision::automatic;
  opener.queue_limit = arguments.queue;
  if (!arguments.template_file.empty()) opener.chat_template = read_source(arguments.template_file);
  if (!arguments.chat_template.empty()) {
    if (arguments.chat_template.find('{') == std::string::npos) {
      fail("--chat-template takes Jinja, and there are no built-in templates; leave it out to use the model's own");
    }
    opener.chat_template = arguments.chat_template;
  }
  return opener;
}

server::AccessOptions access_options(const ServeArguments& arguments) {
  server::AccessOptions access{arguments.keys, arguments.origins, arguments.hosts};
  if (arguments.key_file.empty()) return access;
  std::vector<std::string> lines = split(read_source(arguments.key_file), '\n');
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('#'); });
  if (lines.empty()) fail("{} holds no key; write one on each line", arguments.key_file);
  access.keys.insert(access.keys.end(), lines.begin(), lines.end());
  return access;
}

server::ServerOptions server_options(const CommonArguments& common, const ServeArguments& arguments) {
  server::ServerOptions options;
  options.http = {.host = arguments.host,
                  .port = arguments.port,
                  .body_limit = arguments.body_size * kMiB,
                  .timeout = std::chrono::seconds(arguments.timeout)};
  options.access = access_options(arguments);
  options.sampling = read_sampling(arguments.sampling);
  options.form = read_form(arguments.form);
  options.pool = pool_options(common, arguments);
  options.opener = model_opener(common, arguments);
  options.opener.device = chosen_device(common, arguments.memory * kMiB);
  options.version = arguments.version;
  for (const std::string& part : split(arguments.api_prefix, '/')) options.path_prefix += "/" + part;
  options.chat_page = arguments.chat_page;
  options.metrics = arguments.metrics;
  options.slots = arguments.slots;
  options.keep_alive_interval = server::Seconds(arguments.ping_interval);
  options.grace = server::Seconds(arguments.shutdown_timeout);
  options.log = [&](std::string_view line) {
    // A log that has been closed must not take the server with it.
    if (!arguments.quiet) std::fputs(str("{}\n", line).c_str(), stderr);
  };
  if (arguments.max_tokens >= 0) options.max_tokens = arguments.max_tokens;
  options.use_cache = arguments.cache_prompt;
  if (arguments.reasoning != "auto") options.thinking = arguments.reasoning == "on";
  if (arguments.reasoning_budget == 0) options.thinking = false;
  options.template_arguments = arguments.template_arguments;
  options.continue_final_message = arguments.prefill;
  options.ignore_unknown_tools = arguments.ignore_unknown_tools;
  return options;
}

}  // namespace

void serve(const CommonArguments& common, ServeArguments arguments) {
  if (arguments.speculation == "none") arguments.context.no_speculation = true;
  if (is_follower()) {
    const std::filesystem::path path = pool_options(common, arguments).models[0].path;
    return follow(common, model_opener(common, arguments).define(path), arguments.memory * kMiB);
  }
  server::Server server(server_options(common, arguments));
  catch_stop_signals();
  server.announce();
  wait_for_stop_signal();
}

}  // namespace inferrel::cli
