#include "loading/hub/url.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/strings.h"

namespace inferrel::hub {

Url Url::parse(std::string_view text, std::string_view source) {
  const auto require = [&](bool holds) {
    if (!holds) fail("{} is not a valid http:// or https:// address; check the network settings", source);
  };
  require(std::ranges::all_of(text, [](unsigned char byte) { return byte > ' ' && byte != 0x7F; }));
  text = text.substr(0, text.find('#'));
  Url url;
  url.scheme = ascii_lowercase(text.substr(0, text.find("://")));
  require((url.scheme == "http" || url.scheme == "https") && text.size() > url.scheme.size());
  text.remove_prefix(url.scheme.size() + 3);

  std::string_view authority = text.substr(0, text.find_first_of("/?"));
  url.target = text.substr(authority.size());
  if (!url.target.starts_with('/')) url.target.insert(0, 1, '/');
  if (const size_t at = authority.rfind('@'); at != text.npos) {
    url.credentials = authority.substr(0, at);
    authority.remove_prefix(at + 1);
  }
  const size_t colon = authority.ends_with(']') ? text.npos : authority.rfind(':');
  url.host = ascii_lowercase(authority.substr(0, colon));
  url.port = url.scheme == "https" ? 443 : 80;
  if (colon != text.npos) {
    const char* end = authority.data() + authority.size();
    const auto [stop, error] = std::from_chars(authority.data() + colon + 1, end, url.port);
    require(stop == end && error == std::errc());
  }
  const bool bracketed = url.host.starts_with('[') && url.host.ends_with(']');
  require(!url.host.empty() && (bracketed || url.host.find_first_of("[]:") == text.npos));
  require(url.port > 0 && url.port <= 0xFFFF);
  return url;
}

Url Url::follow(std::string_view link) const {
  std::string base;
  if (link.starts_with("//")) {
    base = scheme + ':';
  } else if (link.starts_with('/')) {
    base = origin();
  } else if (link.find(':') >= link.find_first_of("/?")) {
    base = origin() + target.substr(0, target.rfind('/', target.find('?')) + 1);
  }
  return parse(base.append(link), "a link from " + host);
}

std::string Url::origin() const { return str("{}://{}:{}", scheme, host, port); }

std::string encode_path(std::string_view path) {
  std::string encoded;
  for (const unsigned char byte : path) {
    const bool plain = byte < 0x80 && (std::isalnum(byte) || std::string_view("/-._~").find(byte) != path.npos);
    encoded += plain ? std::string(1, byte) : str("%{:02X}", byte);
  }
  return encoded;
}

bool bypasses_proxy(const Url& url, std::string_view no_proxy) {
  while (!no_proxy.empty()) {
    const size_t length = std::min(no_proxy.find(','), no_proxy.size());
    std::string entry = ascii_lowercase(trimmed(no_proxy.substr(0, length)));
    no_proxy.remove_prefix(std::min(length + 1, no_proxy.size()));
    if (entry == "*" || url.host == str("[{}]", entry)) return true;
    entry.erase(0, entry.find_first_not_of("*."));
    for (const std::string& name : {str(".{}", url.host), str(".{}:{}", url.host, url.port)}) {
      if (!entry.empty() && name.ends_with('.' + entry)) return true;
    }
  }
  return false;
}

}  // namespace inferrel::hub
