#pragma once

#include <string>
#include <string_view>

namespace inferrel::hub {

struct Url {
  std::string scheme;       ///< "http" or "https".
  std::string credentials;  ///< "user:password", still percent-encoded, or empty.
  std::string host;         ///< In lower case. An IPv6 address keeps its brackets.
  int port = 0;
  std::string target;  ///< The path and the query.

  /// Fails unless `text` is an absolute address. `source` says where it came from: the text itself may hold secrets.
  static Url parse(std::string_view text, std::string_view source);

  /// Where a link in this address's reply leads.
  Url follow(std::string_view link) const;

  /// "https://host:443"
  std::string origin() const;
};

/// Percent-encodes a path, leaving its slashes.
std::string encode_path(std::string_view path);

/// Whether `no_proxy`, a list in the form of the variable of that name, covers the address.
bool bypasses_proxy(const Url& url, std::string_view no_proxy);

}  // namespace inferrel::hub
