#pragma once

#include <string>
#include <vector>

#include "server/http/http.h"

namespace inferrel::server {

struct AccessOptions {
  std::vector<std::string> keys;     ///< If there are any, a request needs one of them.
  std::vector<std::string> origins;  ///< Of web pages besides the server's own. "localhost": any local one. "*": all.
  std::vector<std::string> hosts;    ///< More names by which the server is reached. "*": all.
};

/// Who may use the server. Any web page can make a browser send requests to a local port, and can point a name of its
/// own at that port, so listening on loopback is not enough.
class Access {
 public:
  /// `address` is the one on which the server listens.
  Access(AccessOptions options, std::string_view address);

  bool is_loopback() const { return loopback_; }
  /// Throws a Failure for a foreign Host or Origin.
  void check_source(const HttpRequest& request) const;
  /// Throws a Failure for a key that is missing or wrong.
  void check_key(const HttpRequest& request) const;
  /// Lets a page of an allowed origin read the reply.
  void add_cors_headers(const HttpRequest& request, Reply& reply) const;

 private:
  bool allows_host(std::string_view authority) const;
  bool allows_origin(const HttpRequest& request) const;

  AccessOptions options_;
  bool loopback_;
};

}  // namespace inferrel::server
