#pragma once

#include <filesystem>
#include <functional>

#include "engine/context.h"
#include "server/http/access.h"
#include "server/sampling.h"
#include "text/conversation.h"

namespace inferrel::server {

/// A model that the server may load.
struct ModelSource {
  std::string name;
  std::filesystem::path path;
  std::vector<std::string> aliases{};
};

/// The steps of loading, which the command line's flags decide. Threads call them at once.
struct ModelOpener {
  std::shared_ptr<Device> device;  ///< The one that all models share.
  std::function<Definition(const std::filesystem::path&)> define;
  bool quantizes = false;  ///< Then a file's size says little of the memory that it needs.
  Precision precision = Precision::automatic;
  std::function<ContextOptions(const Model&)> context_options;
  std::optional<std::string> chat_template{};  ///< Jinja, in place of each model's own.
  int64_t queue_limit = 256;                   ///< Requests that may wait for one model.
};

struct PoolOptions {
  std::vector<ModelSource> models;
  std::filesystem::path folder;      ///< Its models are served too.
  int64_t most_loaded = 4;           ///< 0: no limit.
  std::optional<Seconds> idle_time;  ///< Before a model is unloaded. Negative: never. By default, never if it is alone.
  bool allow_downloads = false;      ///< Of hub models that a request names.
};

struct ServerOptions {
  HttpOptions http;
  AccessOptions access;
  PoolOptions pool;
  ModelOpener opener;
  std::string version;
  std::string path_prefix;
  bool chat_page = true;
  bool metrics = false;
  bool slots = true;
  Seconds keep_alive_interval{10};  ///< Between signs of life in a silent stream. Negative: none.
  Seconds grace{5};                 ///< For open requests, once the server is told to stop.
  /// Given whole lines, on any thread. They never hold a request's text.
  std::function<void(std::string_view)> log;

  // What holds where a request is silent.
  std::optional<int64_t> max_tokens;  ///< Also a cap on what a request asks for.
  Sampling sampling;
  AnswerForm form;
  bool use_cache = true;
  std::optional<bool> thinking;
  std::string template_arguments;  ///< The text of a JSON object.
  bool continue_final_message = true;
  bool ignore_unknown_tools = false;
};

}  // namespace inferrel::server
