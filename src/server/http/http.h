#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace inferrel::server {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// The first value for each name, and "" for a name that is absent.
class NamedValues {
 public:
  void add(std::string name, std::string value) { values_.emplace(std::move(name), std::move(value)); }
  std::string_view operator[](std::string_view name) const {
    const auto found = values_.find(name);
    return found == values_.end() ? std::string_view() : found->second;
  }
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

struct HttpRequest {
  std::string method;  ///< HEAD reads as GET.
  std::string path;
  NamedValues headers{};  ///< By their names in lower case.
  NamedValues query{};
  std::string_view body{};
  std::function<bool()> client_left{};
};

/// Sends the next part of a stream. False once the client has left.
using Writer = std::function<bool(std::string_view)>;

struct Reply {
  int status = 200;
  std::string content_type{};
  std::string body{};
  /// In place of a body. It runs after the head has gone out, so it must not throw.
  std::function<void(const Writer&)> stream{};
  NamedValues headers{};
};

/// Called on many threads at once. Nothing here may throw.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  /// Sees a request before its body is read, and may answer it at once.
  virtual std::optional<Reply> screen(const HttpRequest& request) = 0;
  virtual Reply answer(const HttpRequest& request) = 0;
  /// Words the refusal of a request that is not valid HTTP, or whose body is too large.
  virtual Reply refuse(const HttpRequest& request, int status) = 0;
};

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  ///< 0: any that is free.
  int64_t body_limit = int64_t{32} << 20;
  int connections = 1000;             ///< More wait to be accepted.
  std::chrono::seconds timeout{600};  ///< For a client that stalls in the middle of a request or a reply.
};

/// Listens from its construction to its destruction, with a thread for each connection.
class HttpServer {
 public:
  HttpServer(const HttpOptions& options, HttpHandler& handler);
  /// Cuts the connections that are still open.
  ~HttpServer();

  int port() const;
  /// Waits for a moment when no request is in progress. False if none came in time.
  bool wait_until_quiet(Clock::duration patience);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace inferrel::server
