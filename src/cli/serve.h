#pragma once

#include "cli/run.h"

namespace inferrel::cli {

struct ServeArguments {
  std::vector<std::string> models;
  std::vector<std::string> aliases;  ///< For each model, its names with commas between.
  std::string hub_model;
  std::string hub_file;
  std::string models_dir;
  int64_t models_max = 4;
  std::optional<double> idle_seconds;
  bool allow_pull = false;
  int64_t memory = 0;  ///< In MiB.
  std::string pooling;
  ContextArguments context;
  std::string speculation;

  std::string version;
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_prefix;
  std::vector<std::string> keys;
  std::string key_file;
  std::vector<std::string> origins;
  std::vector<std::string> hosts;
  int64_t body_size = 32;  ///< In MiB.
  int64_t queue = 256;
  int64_t timeout = 600;
  double ping_interval = 10;
  double shutdown_timeout = 5;
  bool metrics = false;
  bool slots = true;
  bool chat_page = true;
  bool quiet = false;

  SamplingArguments sampling;
  FormArguments form;
  int64_t max_tokens = -1;
  bool cache_prompt = true;
  std::string chat_template;
  std::string template_file;
  std::string template_arguments;
  std::string reasoning = "auto";
  int64_t reasoning_budget = -1;
  bool prefill = true;
  bool ignore_unknown_tools = false;
};

/// Serves until SIGTERM or SIGINT.
void serve(const CommonArguments& common, ServeArguments arguments);

}  // namespace inferrel::cli
