#pragma once

#include "base/environment.h"
#include "cli/console.h"
#include "cli/options/needless.h"
#include "cli/options/run.h"
#include "cli/serve.h"

namespace inferrel::cli {

/// Adds options under one heading, each with the variable that llama.cpp reads for it, if any.
struct OptionGroup {
  CLI::App& command;
  std::string heading;

  CLI::Option* option(const std::string& name, auto& value, const std::string& variable,
                      const std::string& help) const {
    return placed(command.add_option(name, value, help)->allow_extra_args(false), variable);
  }
  CLI::Option* flag(const std::string& name, bool& value, const std::string& variable, const std::string& help) const {
    return placed(command.add_flag(name, value, help), variable);
  }
  CLI::Option* placed(CLI::Option* added, const std::string& variable) const {
    return added->group(heading)->envname(variable.empty() ? "" : "LLAMA_ARG_" + variable);
  }
};

inline void add_served_models(CLI::App& command, ServeArguments& arguments) {
  const OptionGroup models{command, "Models"};
  command.add_option("model,-m,--model", arguments.models, "As for run; may be repeated")->envname("LLAMA_ARG_MODEL");
  models.option("--hf-repo", arguments.hub_model, "HF_REPO", "A model on the hub (also -hf)");
  models.option("--hf-file", arguments.hub_file, "HF_FILE", "Its GGUF file (also -hff)");
  models.option("-a,--alias", arguments.aliases, "ALIAS", "A model's names, with commas between; once for each model");
  models
      .option("--models-dir", arguments.models_dir, "MODELS_DIR", "Serve all models in a folder, or in Ollama's store")
      ->check(CLI::ExistingDirectory);
  models.option("--models-max", arguments.models_max, "MODELS_MAX", "The most that are loaded at once; 0 is no limit")
      ->check(kCount)
      ->capture_default_str();
  models
      .option("--sleep-idle-seconds", arguments.idle_seconds, "",
              "Unload a model after this long unused; -1 is never (default: 300, and never for a sole model)")
      ->check(CLI::Range(-1.0, 1e9, ""));
  models.flag("--allow-pull", arguments.allow_pull, "", "Let /api/pull download hub models");
  models.option("--memory", arguments.memory, "", "MiB of the device for all models (default: what is free)")
      ->check(kCount);
  models.option("--pooling", arguments.pooling, "POOLING", "In place of the models' own")
      ->check(CLI::IsMember({"none", "mean", "cls", "last", "rank"}));
  models
      .option("--parallel", arguments.context.parallel, "N_PARALLEL",
              "Requests that run at once (also -np; default: 64)")
      ->check(CLI::Range(-1, 4096, ""));
  models.option("--spec-type", arguments.speculation, "SPEC_TYPE", "none is --no-speculation; all else has no effect");
}

inline void add_network(CLI::App& command, ServeArguments& arguments) {
  const OptionGroup network{command, "Network"};
  network.option("--host", arguments.host, "HOST", "The address to listen on")->capture_default_str();
  network.option("--port", arguments.port, "PORT", "0 takes any that is free")
      ->check(CLI::Range(0, 65535, ""))
      ->capture_default_str();
  network.option("--api-prefix", arguments.api_prefix, "API_PREFIX", "A path to put before all routes");
  // An empty key, as from a variable that was never set, must not quietly open the server.
  network.option("--api-key", arguments.keys, "", "Keys of which a request needs one, with commas between")
      ->check([](const std::string& key) { return key.empty() ? "the key is empty" : ""; })
      ->delimiter(',')
      ->envname("LLAMA_API_KEY");
  network.option("--api-key-file", arguments.key_file, "API_KEY_FILE", "A key on each line")->check(CLI::ExistingFile);
  network
      .option("--cors-origins", arguments.origins, "CORS_ORIGINS", "Web pages that may call: origins, localhost or *")
      ->delimiter(',');
  network.option("--allow-host", arguments.hosts, "", "More names that the Host header may give, or *")->delimiter(',');
  network.option("--max-body-size", arguments.body_size, "", "MiB in a request")
      ->check(CLI::Range(1, 1024, ""))
      ->capture_default_str();
  network.option("--max-queue", arguments.queue, "", "Requests that may wait for a model; more get 429")
      ->check(kCount)
      ->capture_default_str();
  network.option("--timeout", arguments.timeout, "TIMEOUT", "Seconds that a client may stall (also -to)")
      ->check(CLI::Range(1, 1'000'000, ""))
      ->capture_default_str();
  network
      .option("--sse-ping-interval", arguments.ping_interval, "SSE_PING_INTERVAL",
              "Seconds between keep-alives; -1 is none")
      ->check(CLI::Range(-1.0, 1e6, ""))
      ->capture_default_str();
  network.option("--shutdown-timeout", arguments.shutdown_timeout, "", "Seconds that open requests get after SIGTERM")
      ->check(CLI::Range(0.0, 1e6, ""))
      ->capture_default_str();
  network.flag("--metrics", arguments.metrics, "ENDPOINT_METRICS", "Serve /metrics");
  network.flag("--slots,!--no-slots", arguments.slots, "ENDPOINT_SLOTS", "Serve /slots (default)");
  network.flag("--ui,--webui,!--no-ui,!--no-webui", arguments.chat_page, "UI", "Serve the chat page (default)");
  network.flag("--log-disable", arguments.quiet, "", "Log nothing");
}

inline void add_request_defaults(CLI::App& command, ServeArguments& arguments) {
  const OptionGroup requests{command, "Requests"};
  requests.option("-n,--n-predict,--predict", arguments.max_tokens, "N_PREDICT", "The most tokens in an answer")
      ->check(CLI::Range(int64_t{-1}, INT64_MAX, ""));
  requests.flag("--cache-prompt,!--no-cache-prompt", arguments.cache_prompt, "CACHE_PROMPT", "Reuse prompts (default)");
  requests
      .option("--chat-template-file", arguments.template_file, "CHAT_TEMPLATE_FILE", "In place of the model's template")
      ->excludes(requests.option("--chat-template", arguments.chat_template, "CHAT_TEMPLATE", "A template's Jinja"));
  requests.option("--chat-template-kwargs", arguments.template_arguments, "CHAT_TEMPLATE_KWARGS",
                  "A JSON object of variables for the template");
  requests.option("--reasoning", arguments.reasoning, "REASONING", "Whether models think, unless a request says")
      ->check(CLI::IsMember({"on", "off", "auto"}));
  requests.option("--reasoning-budget", arguments.reasoning_budget, "THINK_BUDGET", "0 is --reasoning off")
      ->check(CLI::IsMember({-1, 0}));
  requests.flag("--prefill-assistant,!--no-prefill-assistant", arguments.prefill, "PREFILL_ASSISTANT",
                "Continue a final assistant message (default)");
  requests.flag("--ignore-unknown-tools", arguments.ignore_unknown_tools, "",
                "Leave out tools such as web_search, instead of answering 400");
}

inline void note_unused_variables(const CLI::App& command) {
  for (const std::string& name : environment_names()) {
    const auto reads_it = [&](const CLI::Option* option) { return option->get_envname() == name; };
    if (name.starts_with("LLAMA_ARG_") && command.get_options(reads_it).empty()) note(name + " has no effect here.");
  }
}

inline void add_serve(CLI::App& app, CommonArguments& common, ServeArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("serve", "Serve models with OpenAI's, Anthropic's, Ollama's and llama.cpp's APIs");
  add_served_models(command, arguments);
  add_common(command, common);
  add_context(command, arguments.context);
  add_reuse(command, arguments.context);
  add_network(command, arguments);
  add_request_defaults(command, arguments);
  add_sampling(command, arguments.sampling);
  add_form(command, arguments.form);
  add_overrides(command, common.overrides);
  add_needless_serve_flags(command);
  const std::map<std::string, std::string> variables{{"--threads", "THREADS"},
                                                     {"--ctx-size", "CTX_SIZE"},
                                                     {"--batch-size", "BATCH"},
                                                     {"--device", "DEVICE"},
                                                     {"--gpu-layers", "N_GPU_LAYERS"},
                                                     {"--offline", "OFFLINE"},
                                                     {"--cache-type-k", "CACHE_TYPE_K"},
                                                     {"--cache-type-v", "CACHE_TYPE_V"},
                                                     {"--cache-ram", "CACHE_RAM"},
                                                     {"--model-draft", "SPEC_DRAFT_MODEL"},
                                                     {"--top-k", "TOP_K"},
                                                     {"--rope-scaling", "ROPE_SCALING_TYPE"},
                                                     {"--rope-scale", "ROPE_SCALE"},
                                                     {"--rope-freq-base", "ROPE_FREQ_BASE"},
                                                     {"--yarn-orig-ctx", "YARN_ORIG_CTX"},
                                                     {"--spec-draft-n-max", "SPEC_DRAFT_N_MAX"}};
  for (const auto& [name, variable] : variables) command.get_option(name)->envname("LLAMA_ARG_" + variable);
  command.callback([&] {
    note_unused_variables(command);
    serve(common, arguments);
  });
}

}  // namespace inferrel::cli
