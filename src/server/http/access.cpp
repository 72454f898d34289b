#include "server/http/access.h"

#include <algorithm>

#include "base/ip_address.h"
#include "base/strings.h"
#include "server/failure.h"

namespace inferrel::server {
namespace {

/// "Example.com:80" gives "example.com", and "[::1]:80" gives "::1".
std::string host_of(std::string_view authority) {
  if (authority.starts_with('[')) return ascii_lowercase(authority.substr(1, authority.find(']') - 1));
  return ascii_lowercase(authority.substr(0, authority.find(':')));
}

bool is_local(const std::string& host) {
  return host == "localhost" || host.ends_with(".localhost") || host == "::1" ||
         (host.starts_with("127.") && is_ip_address(host));
}

bool lists(const std::vector<std::string>& list, std::string_view entry) {
  return std::ranges::any_of(list, [&](const std::string& listed) { return listed == entry || listed == "*"; });
}

/// Takes as long wherever the two differ.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t index = 0; index < given.size(); ++index) {
    difference |= static_cast<unsigned char>(given[index] ^ secret[index % secret.size()]);
  }
  return difference == 0;
}

}  // namespace

Access::Access(AccessOptions options, std::string_view address)
    : options_(std::move(options)), loopback_(is_local(ascii_lowercase(address))) {
  if (std::ranges::count(options_.keys, "") > 0) fail("an API key is empty; give a key, or leave the flag out");
  for (std::string& host : options_.hosts) host = host_of(host);
  // Docker Desktop gives containers this name for the machine's loopback.
  options_.hosts.insert(options_.hosts.end(), {ascii_lowercase(address), "host.docker.internal"});
  for (std::string& origin : options_.origins) {
    origin = ascii_lowercase(origin.substr(0, origin.size() - origin.ends_with('/')));
  }
}

bool Access::allows_host(std::string_view authority) const {
  const std::string host = host_of(authority);
  if (authority.empty() || is_local(host) || lists(options_.hosts, host)) return true;
  // A web site can own neither an address nor a name without a dot, such as a container's.
  return !loopback_ && (is_ip_address(host) || host.find('.') == std::string::npos);
}

bool Access::allows_origin(const HttpRequest& request) const {
  const std::string origin = ascii_lowercase(request.headers["origin"]);
  if (lists(options_.origins, origin)) return true;
  const size_t scheme_end = origin.find("://");
  if (scheme_end == std::string::npos) return false;
  const std::string authority = origin.substr(scheme_end + 3);
  const std::string_view own = request.headers["host"];
  return (authority == ascii_lowercase(own) && allows_host(own)) ||
         lists(options_.origins, origin.substr(0, scheme_end) + "://*") ||
         (lists(options_.origins, "localhost") && is_local(host_of(authority)));
}

void Access::check_source(const HttpRequest& request) const {
  if (const std::string_view host = request.headers["host"]; !allows_host(host)) {
    throw Failure(403, str("the Host header \"{}\" is not this server's; allow it with --allow-host", host));
  }
  const std::string_view origin = request.headers["origin"];
  if (!origin.empty() && !allows_origin(request)) {
    throw Failure(403, str("pages from \"{}\" may not use this server; allow them with --cors-origins", origin));
  }
  // A foreign page's images and scripts are fetched without an Origin.
  if (origin.empty() && request.headers["sec-fetch-site"] == "cross-site" && request.path != "/" &&
      !lists(options_.origins, "*")) {
    throw Failure(403, "other sites may not use this server; allow them with --cors-origins");
  }
}

void Access::check_key(const HttpRequest& request) const {
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = request.headers["authorization"];
  const bool is_bearer = ascii_lowercase(authorization.substr(0, kScheme.size())) == kScheme;
  const std::string bearer = is_bearer ? trimmed(authorization.substr(kScheme.size())) : "";
  bool known = options_.keys.empty();
  for (const std::string& key : options_.keys) {
    known |= is_same_secret(bearer, key);
    known |= is_same_secret(request.headers["x-api-key"], key);
  }
  if (!known) throw Failure(401, "the API key is missing or wrong; send it as Authorization: Bearer, or as x-api-key");
}

void Access::add_cors_headers(const HttpRequest& request, Reply& reply) const {
  if (request.headers["origin"].empty() || !allows_origin(request)) return;
  reply.headers.add("Access-Control-Allow-Origin", std::string(request.headers["origin"]));
  reply.headers.add("Vary", "Origin");
  if (request.method != "OPTIONS") return;
  reply.headers.add("Access-Control-Allow-Methods", "GET, POST");
  reply.headers.add("Access-Control-Allow-Headers", std::string(request.headers["access-control-request-headers"]));
  reply.headers.add("Access-Control-Max-Age", "600");
}

}  // namespace inferrel::server
