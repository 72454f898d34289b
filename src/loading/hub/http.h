#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "loading/hub/url.h"

namespace inferrel::hub {

/// The server could not be reached, or the transfer broke off. It may go better later.
class NetworkError : public Error {
 public:
  using Error::Error;
};

/// By name, in lower case.
using Headers = std::map<std::string, std::string>;

struct Reply {
  int status = 0;
  Headers headers;

  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
  bool succeeded() const { return status == 200 || status == 206; }
};

/// Given the body of a reply that succeeded, piece by piece. `is_first` marks the first piece.
using BodySink = std::function<void(const Reply&, std::string_view piece, bool is_first)>;

/// One GET request, through the environment's proxy and certificates. Redirects are left to the caller.
Reply http_get(const Url& url, const Headers& headers, const BodySink& sink);

}  // namespace inferrel::hub
