#include "server/server.h"

#include "base/pages.h"
#include "server/dialects/routes.h"

namespace inferrel::server {
namespace {

bool leads_to(const Route& route, std::string_view path) {
  if (route.path.size() > 1 && route.path.ends_with('/')) return path.starts_with(route.path);
  return path == route.path || (path.ends_with('/') && path.substr(0, path.size() - 1) == route.path);
}

}  // namespace

/// Checks each request, hands it to its route, and words whatever goes wrong.
class Server::Router final : public HttpHandler {
 public:
  explicit Router(ServerOptions given)
      : options(std::move(given)), access(options.access, options.http.host), models(options) {
    if (!options.template_arguments.empty() &&
        !parse_json(options.template_arguments, "--chat-template-kwargs").is_object()) {
      fail("--chat-template-kwargs must be a JSON object, such as {{\"enable_thinking\": false}}");
    }
  }

  std::optional<Reply> screen(const HttpRequest& request) override try {
    access.check_source(request);
    if (request.method == "OPTIONS") return finished(request, {.status = 204});
    const Route& route = route_of(request);
    if (route.needs_key) access.check_key(request);
    if (phase == Phase::stopping) throw Failure(503, "the server is shutting down; send the request again later");
    if (phase == Phase::loading && route.path.ends_with("/health")) throw Failure(503, "Loading model");
    return std::nullopt;
  } catch (...) {
    return failed(request, as_failure(std::current_exception(), 400));
  }

  Reply answer(const HttpRequest& request) override try {
    Json body = Json::object();
    if (request.method == "POST") {
      if (request.body.empty()) fail("the body is empty; send a JSON object");
      body = parse_json(request.body, "the body");
    }
    Field(body).object();
    const Call call{request, Field(body), Caller(request.client_left, ending), options, models};
    return finished(request, route_of(request).handler(call));
  } catch (...) {
    return failed(request, as_failure(std::current_exception(), 400));
  }

  Reply refuse(const HttpRequest& request, int status) override {
    return failed(request, {status, status == 413 ? str("the body is larger than {}; split the request, or raise "
                                                        "--max-body-size",
                                                        format_bytes(options.http.body_limit))
                                                  : "the request is not valid HTTP"});
  }

  enum class Phase { loading, serving, stopping };

  const ServerOptions options;
  const Access access;
  ModelPool models;
  std::atomic<Phase> phase = Phase::loading;
  std::atomic<bool> ending = false;  ///< Tells open requests that their grace is over.

 private:
  /// "" if it lacks the prefix.
  std::string_view inner_path(const HttpRequest& request) const {
    const std::string_view path = request.path;
    return path.starts_with(options.path_prefix) ? path.substr(options.path_prefix.size()) : "";
  }

  /// By its path, and if possible by its method too.
  const Route* closest_route(const HttpRequest& request) const {
    const Route* closest = nullptr;
    for (const Route& route : routes_) {
      if (leads_to(route, inner_path(request)) && (!closest || route.method == request.method)) closest = &route;
    }
    return closest;
  }

  const Route& route_of(const HttpRequest& request) const {
    const Route* route = closest_route(request);
    if (!route) throw Failure(404, "there is no such route");
    if (route->method != request.method) throw Failure(405, str("this route takes {}", route->method));
    return *route;
  }

  Reply failed(const HttpRequest& request, const Failure& failure) const {
    const Route* route = closest_route(request);
    const ErrorStyle style = route                                      ? route->errors
                             : inner_path(request).starts_with("/api/") ? ErrorStyle::ollama
                                                                        : ErrorStyle::openai;
    // Neither the message nor the request's own path is logged, since either may hold its text.
    if (route && failure.status != Caller::kGone && !route->path.ends_with("/health")) {
      options.log(str("{} {}: {}", route->method, route->path, failure.status));
    }
    Reply reply = json_reply(error_json(failure, style), failure.status);
    if (failure.status == 429) reply.headers.add("Retry-After", "1");
    return finished(request, std::move(reply));
  }

  Reply finished(const HttpRequest& request, Reply reply) const {
    access.add_cors_headers(request, reply);
    reply.headers.add("X-Content-Type-Options", "nosniff");
    if (reply.stream) {
      reply.headers.add("Cache-Control", "no-cache");
      reply.headers.add("X-Accel-Buffering", "no");  // nginx would otherwise hold a stream back
    }
    return reply;
  }

  const std::vector<Route> routes_ = all_routes();
};

Server::Server(ServerOptions given)
    : router_(std::make_unique<Router>(std::move(given))), http_(router_->options.http, *router_) {
  if (router_->models.has_sole_model()) router_->models.acquire("", Caller([] { return false; }, router_->ending));
}

void Server::announce() {
  const ServerOptions& options = router_->options;
  const std::string& host = options.http.host;
  const std::string address = str("http://{}:{}{}/", host.find(':') == std::string::npos ? host : "[" + host + "]",
                                  http_.port(), options.path_prefix);
  if (!router_->access.is_loopback() && options.access.keys.empty()) {
    options.log("Anyone who can reach this machine may use the server; consider --api-key.");
  }
  router_->phase = Router::Phase::serving;
  options.log(str("Serving at {} on {}, with {} threads.", address, options.opener.device->name(),
                  options.opener.device->threads()));
}

Server::~Server() {
  constexpr std::chrono::seconds kTimeToSayGoodbye{2};
  router_->phase = Router::Phase::stopping;
  if (http_.wait_until_quiet(std::chrono::duration_cast<Clock::duration>(router_->options.grace))) return;
  router_->ending = true;
  http_.wait_until_quiet(kTimeToSayGoodbye);
}

}  // namespace inferrel::server
