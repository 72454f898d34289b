// An input is a route's path, a newline, and a body.

#include "backends/devices.h"
#include "json_mutator.h"
#include "loading/model_loader.h"
#include "server/dialects/routes.h"
#include "server/failure.h"

namespace inferrel {
namespace {

using namespace server;

ServerOptions server_options() {
  ServerOptions options;
  for (const char* name : {"chat", "embed", "rerank"}) options.pool.models.push_back({name, samples() / name});
  options.opener.device = open_device({.threads = 1, .memory = 256 << 20});
  options.opener.define = [](const std::filesystem::path& path) { return define_model(open_checkpoint(path)); };
  options.opener.context_options = [](const Model&) { return ContextOptions{.length = 1024, .memory = 8 << 20}; };
  options.log = [](std::string_view) {};
  options.max_tokens = 4;
  return options;
}

void answer(const Route& route, std::string_view text) {
  static const ServerOptions kOptions = server_options();
  static ModelPool models(kOptions);
  static const std::atomic<bool> kEnding = false;
  // The client leaves before a long answer is over.
  const auto gone = [end = Clock::now() + std::chrono::milliseconds(100)] { return Clock::now() > end; };
  const HttpRequest request{.method = "POST", .path = std::string(route.path), .body = text, .client_left = gone};
  const Json body = parse_json(text, "the body");
  Field(body).object();
  const Reply reply = route.handler({request, Field(body), Caller(gone, kEnding), kOptions, models});
  if (reply.stream) reply.stream([&](std::string_view) { return !gone(); });
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string_view path = take_until(input, "\n");
  for (const Route& route : all_routes()) {
    if (route.path != path || route.method != "POST") continue;
    try {
      answer(route, input);
    } catch (...) {
      if (as_failure(std::current_exception(), 400).status == 500) throw std::logic_error("a request gave status 500");
    }
  }
}

}  // namespace inferrel
