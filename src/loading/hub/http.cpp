#include "loading/hub/http.h"

#include <httplib.h>

#include <exception>
#include <filesystem>
#include <utility>

#include "base/signals.h"
#include "base/strings.h"

namespace inferrel::hub {
namespace {

void use_certificates(httplib::Client& client) {
  const std::string chosen = environment({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  if (!chosen.empty()) return client.set_ca_cert_path(chosen);
  if (!environment({"SSL_CERT_DIR"}).empty()) return;  // OpenSSL reads it
  // An OpenSSL that is not the system's would look only under its own prefix.
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::filesystem::exists(bundle)) return client.set_ca_cert_path(bundle);
  }
}

/// Returns whether a proxy applies.
bool use_proxy(httplib::Client& client, const Url& url) {
  const bool secure = url.scheme == "https";
  const std::string address = environment(
      {secure ? "https_proxy" : "http_proxy", secure ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy", "ALL_PROXY"});
  if (address.empty() || bypasses_proxy(url, environment({"no_proxy", "NO_PROXY"}))) return false;
  const Url proxy = Url::parse(address.find("://") == address.npos ? "http://" + address : address, "the proxy");
  if (proxy.scheme != "http") fail("a proxy that is itself reached over TLS is not supported; name an http:// one");
  client.set_proxy(proxy.host.starts_with('[') ? proxy.host.substr(1, proxy.host.size() - 2) : proxy.host, proxy.port);
  if (proxy.credentials.empty()) return true;

  // The library's own setting would repeat the password inside the tunnel, where the far server reads it. The first
  // request of a connection is the one that the proxy receives.
  const std::string credentials = httplib::decode_path_component(proxy.credentials);
  const size_t colon = std::min(credentials.find(':'), credentials.size());
  const auto authorization = httplib::make_basic_authentication_header(
      credentials.substr(0, colon), credentials.substr(std::min(colon + 1, credentials.size())), true);
  client.set_header_writer(
      [authorization, is_first = std::make_shared<bool>(true)](httplib::Stream& stream, httplib::Headers& headers) {
        std::string text =
            std::exchange(*is_first, false) ? str("{}: {}\r\n", authorization.first, authorization.second) : "";
        for (const auto& [name, value] : headers) text += str("{}: {}\r\n", name, value);
        return stream.write(text + "\r\n");
      });
  return true;
}

}  // namespace

Reply http_get(const Url& url, const Headers& headers, const BodySink& sink) {
  const auto block = block_pipe_signal();
  httplib::Client client(url.origin());
  client.set_path_encode(false);
  client.set_connection_timeout(5);
  const auto patience = std::strtol(environment({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  client.set_read_timeout(patience > 0 ? std::min(patience, 86400L) : 20);
  use_certificates(client);
  const bool proxied = use_proxy(client, url);

  Reply reply;
  const auto on_head = [&](const httplib::Response& response) {
    reply.status = response.status;
    for (const auto& [name, value] : response.headers) reply.headers[ascii_lowercase(name)] = value;
    return reply.succeeded();
  };
  std::exception_ptr thrown;
  bool is_first = true;
  const auto on_body = [&](const char* data, size_t size) {
    try {
      sink(reply, {data, size}, std::exchange(is_first, false));
    } catch (...) {
      thrown = std::current_exception();
    }
    return !thrown;
  };
  const httplib::Result result =
      client.Get(url.target, httplib::Headers(headers.begin(), headers.end()), on_head, on_body);
  if (thrown) std::rethrow_exception(thrown);
  if (reply.status != 0 && (result || !reply.succeeded())) return reply;

  const std::string cause = result ? str("status {}", result->status) : httplib::to_string(result.error());
  const bool distrusted = result.error() == httplib::Error::SSLServerVerification ||
                          result.error() == httplib::Error::SSLServerHostnameVerification ||
                          result.error() == httplib::Error::SSLLoadingCerts;
  throw NetworkError(str("cannot {} {} ({}); check {}", reply.status == 0 ? "reach" : "finish reading from", url.host,
                         cause,
                         distrusted ? "the certificates, which SSL_CERT_FILE can name"
                         : proxied  ? "the network and the proxy"
                                    : "the network"));
}

}  // namespace inferrel::hub
