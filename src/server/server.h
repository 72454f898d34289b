#pragma once

#include <memory>

#include "server/options.h"

namespace inferrel::server {

/// Serves models over HTTP, from its construction to its destruction.
class Server {
 public:
  /// Starts to listen, and loads a sole model. Fails if either cannot be done.
  explicit Server(ServerOptions options);
  /// Refuses new requests, gives open ones their grace, ends the rest with an error, and unloads the models.
  ~Server();

  /// Logs the address, and has /health say that all is well.
  void announce();

 private:
  class Router;
  std::unique_ptr<Router> router_;
  HttpServer http_;
};

}  // namespace inferrel::server
