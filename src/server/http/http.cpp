// The only file of the server that includes cpp-httplib, which is slow to compile.

#include "server/http/http.h"

// The library's own backlog of 5 makes a burst of clients wait a second for TCP to try again.
#define CPPHTTPLIB_LISTEN_BACKLOG 4096
// Idle connections need not look for a stop 100 times a second, since stopping cuts them.
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 900000
#include <httplib.h>

#include <condition_variable>
#include <list>
#include <set>
#include <thread>

#include "base/error.h"
#include "base/platform.h"
#include "base/strings.h"

namespace inferrel::server {
namespace {

/// Gives each connection a thread. In the library's pool, one of a burst can be left waiting behind a long stream.
class ConnectionThreads final : public httplib::TaskQueue {
 public:
  explicit ConnectionThreads(int most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    std::unique_lock lock(mutex_);
    ended_one_.wait(lock, [&] { return std::ssize(running_) < most_; });
    ended_.clear();
    const auto slot = running_.emplace(running_.end());
    try {
      *slot = std::jthread([this, slot, serve = std::move(serve)] {
        serve();
        const std::scoped_lock ending(mutex_);
        ended_.splice(ended_.end(), running_, slot);
        ended_one_.notify_one();
      });
    } catch (const std::system_error&) {
      running_.erase(slot);
      return false;
    }
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    ended_one_.wait(lock, [&] { return running_.empty(); });
    ended_.clear();
  }

 private:
  int most_;
  std::mutex mutex_;
  std::condition_variable ended_one_;
  std::list<std::jthread> running_;
  std::list<std::jthread> ended_;  ///< Yet to be joined.
};

HttpRequest translated(const httplib::Request& request) {
  HttpRequest result{.method = request.method == "HEAD" ? "GET" : request.method,
                     .path = request.path,
                     .body = request.body,
                     .client_left = request.is_connection_closed};
  for (const auto& [name, value] : request.headers) result.headers.add(ascii_lowercase(name), value);
  for (const auto& [name, value] : request.params) result.query.add(name, value);
  return result;
}

void send(Reply reply, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (reply.stream) {
    response.set_chunked_content_provider(
        reply.content_type, [stream = std::move(reply.stream)](size_t /*offset*/, httplib::DataSink& sink) {
          // An empty chunk would end the stream.
          stream([&](std::string_view text) { return text.empty() || sink.write(text.data(), text.size()); });
          sink.done();
          return true;
        });
  } else if (!reply.body.empty()) {
    response.set_content(std::move(reply.body), reply.content_type);
  }
}

/// Every body is JSON whatever it is called, and the library would parse a form. Nothing is served in ranges.
void take_literally(httplib::Request& request) {
  request.headers.erase("Content-Type");
  request.ranges.clear();
}

}  // namespace

class HttpServer::Listener final : httplib::Server {
 public:
  Listener(const HttpOptions& options, HttpHandler& handler) {
    configure(options);
    route(handler, options.body_limit);
    port_ = options.port == 0                          ? bind_to_any_port(options.host)
            : bind_to_port(options.host, options.port) ? options.port
                                                       : -1;
    if (port_ < 0) {
      fail("cannot listen on {} at port {}; see whether another program does, or choose another --port or --host",
           options.host, options.port);
    }
    acceptor_ = std::jthread([this] { listen_after_bind(); });
    wait_until_ready();
  }

  ~Listener() override {
    stop();
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
      for (const socket_t socket : sockets_) httplib::detail::shutdown_socket(socket);
    }
    acceptor_.join();
  }

  int port() const { return port_; }

  bool wait_until_quiet(Clock::duration patience) {
    std::unique_lock lock(mutex_);
    return quiet_.wait_for(lock, patience, [&] { return requests_ == 0; });
  }

 private:
  void configure(const HttpOptions& options) {
    new_task_queue = [most = options.connections] { return new ConnectionThreads(most); };
    // The default, SO_REUSEPORT, lets a second server take the same port and half of the requests. On Windows, so would
    // this, and a port is free at once without it.
    set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, !kIsWindows); });
    set_tcp_nodelay(true);
    set_payload_max_length(options.body_limit);
    set_read_timeout(options.timeout);
    set_write_timeout(options.timeout);
    // Longer than clients keep an idle connection, so that they never send on one that is just closing.
    set_keep_alive_timeout(std::chrono::seconds(120));
    set_keep_alive_max_count(std::numeric_limits<int>::max());
  }

  void route(HttpHandler& handler, size_t body_limit) {
    const auto answer = [&handler](const httplib::Request& request, httplib::Response& response) {
      send(handler.answer(translated(request)), response);
    };
    set_pre_routing_handler([=, &handler](const httplib::Request& request, httplib::Response& response) {
      if (std::optional<Reply> reply = handler.screen(translated(request))) {
        send(std::move(*reply), response);
      } else if (request.get_header_value_u64("Content-Length") > body_limit) {
        response.status = httplib::PayloadTooLarge_413;
      } else if (request.method == "POST") {
        return HandlerResponse::Unhandled;  // the library reads the body first
      } else {
        answer(request, response);
      }
      return HandlerResponse::Handled;
    });
    Post(".*", answer);
    set_error_handler([&handler](const httplib::Request& request, httplib::Response& response) {
      if (!response.body.empty()) return HandlerResponse::Unhandled;
      send(handler.refuse(translated(request), response.status), response);
      return HandlerResponse::Handled;
    });
  }

  /// As the library does it, but keeping track of sockets and requests, so that no client can hold up a stop.
  bool process_and_close_socket(socket_t socket) override {
    if (enter(socket)) {
      httplib::detail::process_server_socket(
          svr_sock_, socket, keep_alive_max_count_, keep_alive_timeout_sec_, read_timeout_sec_, 0, write_timeout_sec_,
          0, [&](httplib::Stream& stream, bool last, bool& closed) { return serve_request(stream, last, closed); });
    }
    const std::scoped_lock lock(mutex_);
    sockets_.erase(socket);
    httplib::detail::shutdown_socket(socket);
    return httplib::detail::close_socket(socket) == 0;
  }

  bool enter(socket_t socket) {
    const std::scoped_lock lock(mutex_);
    return !closing_ && sockets_.insert(socket).second;
  }

  bool serve_request(httplib::Stream& stream, bool last, bool& closed) {
    count_requests(1);
    bool sound = false;
    try {
      sound = process_request(stream, "", 0, "", 0, last, closed, take_literally);
    } catch (const std::bad_alloc&) {
      closed = true;
    }
    count_requests(-1);
    return sound;
  }

  void count_requests(int change) {
    const std::scoped_lock lock(mutex_);
    requests_ += change;
    if (requests_ == 0) quiet_.notify_all();
  }

  int port_;
  std::mutex mutex_;
  std::condition_variable quiet_;
  std::set<socket_t> sockets_;
  int requests_ = 0;
  bool closing_ = false;
  std::jthread acceptor_;
};

HttpServer::HttpServer(const HttpOptions& options, HttpHandler& handler)
    : listener_(std::make_unique<Listener>(options, handler)) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port(); }

bool HttpServer::wait_until_quiet(Clock::duration patience) { return listener_->wait_until_quiet(patience); }

}  // namespace inferrel::server
