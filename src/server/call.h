#pragma once

#include <memory>

#include "server/json.h"
#include "server/model_pool.h"
#include "server/narrator.h"
#include "server/options.h"
#include "server/query.h"

namespace inferrel::server {

/// One request, with all that its handler may use.
struct Call {
  const HttpRequest& http;
  Field body;
  Caller caller;
  const ServerOptions& options;
  ModelPool& models;
  Clock::time_point start = Clock::now();

  /// The name in the body or in the query string, or "".
  std::string model_name() const { return body["model"].string(http.query["model"]); }
  /// The model of that name, loaded.
  Lease model() const { return models.acquire(model_name(), caller); }
};

struct Route {
  std::string_view method;
  std::string_view path;  ///< One that ends with a slash, but for the root, also takes all paths below it.
  Reply (*handler)(const Call&);
  ErrorStyle errors = ErrorStyle::openai;
  bool needs_key = true;
};

inline Reply json_text_reply(std::string text, int status = 200) {
  return {status, "application/json; charset=utf-8", std::move(text)};
}

inline Reply json_reply(const Json& body, int status = 200) { return json_text_reply(dump(body), status); }

/// Runs a query. Whatever is wrong with it throws here, before any stream starts.
Reply generate(const Call& call, Lease model, const Query& query, std::unique_ptr<Narrator> narrator);

template <class DialectNarrator>
Reply generate(const Call& call, Lease model, const Query& query) {
  auto narrator = std::make_unique<DialectNarrator>(call, model, query);
  return generate(call, std::move(model), query, std::move(narrator));
}

/// Fills in what the server's flags say about conversations, where the request is silent.
Conversation with_defaults(Conversation conversation, const ServerOptions& options);

}  // namespace inferrel::server
