#include "loading/hub/remote.h"

#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "loading/flat_json.h"
#include "loading/hub/settings.h"
#include "loading/model_file.h"

namespace inferrel::hub {
namespace {

constexpr int kMostRedirects = 10;
constexpr int kMostPages = 200;
constexpr int kMostFailures = 6;

/// The server answered, but asks us to come back later.
class Busy : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

/// Repeats `attempt` after each Failure, waiting longer each time. The count starts again whenever `position` reaches
/// a new height, so that a long download survives any number of breaks.
template <class Failure>
void retry(const std::function<void()>& attempt, const std::function<int64_t()>& position) {
  int64_t furthest = position();
  for (int failures = 1;; ++failures) {
    try {
      return attempt();
    } catch (const Failure&) {
      if (position() > furthest) failures = 0;
      furthest = std::max(furthest, position());
      if (failures == kMostFailures) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100 << failures));
  }
}

/// From a header such as `<https://host/page2>; rel="next"`.
std::optional<Url> next_page(const Url& url, const std::string& link) {
  const size_t relation = link.find("rel=\"next\"");
  const size_t open = link.rfind('<', relation);
  if (relation == link.npos || open == link.npos) return std::nullopt;
  return url.follow(link.substr(open + 1, link.find('>', open) - open - 1));
}

}  // namespace

Remote::Remote(std::string repository)
    : repository_(std::move(repository)), endpoint_(endpoint()), token_(access_token()) {}

Revision Remote::latest() const {
  const std::string source = str("the reply from {} about {}", endpoint_.host, repository_);
  // Returns the address of the next page, if there is one.
  const auto read_page = [&](const Url& url, Metadata& page) {
    std::string body;
    const auto collect = [&](const Reply&, std::string_view piece, bool /*is_first*/) {
      body += piece;
      if (std::ssize(body) > kLargestHeader) fail_damaged(source, "it is too large");
    };
    Reply reply;
    // Only a busy hub is waited for: without a network, the user should hear at once.
    retry<Busy>([&] { reply = get(url, {}, collect); }, [] { return 0; });
    // Such as the login page of a public network.
    if (!body.starts_with('{') && !body.starts_with('['))
      throw NetworkError(source + " is not JSON; check the network");
    flatten_json(body, source, "reply", page);
    return next_page(url, reply.header("link"));
  };

  Metadata summary;
  read_page(endpoint_.follow(str("api/models/{}/revision/main", repository_)), summary);
  Revision revision{summary.string("reply.sha", "")};
  if (!is_hash(revision.commit)) fail_damaged(source, "it names no commit");

  std::optional url = endpoint_.follow(str("api/models/{}/tree/{}?recursive=true", repository_, revision.commit));
  for (int pages = 0; url; ++pages) {
    if (pages == kMostPages) fail("{} has too many files to list; download the model yourself", repository_);
    Metadata page;
    url = read_page(*url, page);
    for (const std::string& item : item_keys(page, "reply", "path")) {
      const std::string path = page.string(item + ".path");
      if (page.string(item + ".type", "") != "file" || !stays_inside(path)) continue;
      revision.files[path] = {page.integer(item + ".size", 0), page.string(item + ".oid", ""),
                              page.string(item + ".lfs.oid", ""), page.string(item + ".xetHash", "")};
    }
  }
  return revision;
}

void Remote::download(const std::string& commit, const std::string& path, PartialFile& target,
                      const std::function<void(int64_t)>& progress) const {
  const Url url = endpoint_.follow(str("{}/resolve/{}/{}", repository_, commit, encode_path(path)));
  const auto store = [&](const Reply& reply, std::string_view piece, bool is_first) {
    if (is_first && reply.status == 200) target.clear();  // the server ignored the range
    target.append(piece);
    progress(target.size());
  };
  const auto attempt = [&] {
    if (target.is_full()) return;
    get(url, target.size() > 0 ? Headers{{"range", str("bytes={}-", target.size())}} : Headers{}, store);
    if (!target.is_full()) throw NetworkError(str("{} of {} arrived incomplete; try again", path, repository_));
  };
  retry<NetworkError>(attempt, [&] { return target.size(); });
}

Reply Remote::get(Url url, Headers headers, const BodySink& sink) const {
  headers["user-agent"] = "inferrel";
  headers["accept-encoding"] = "identity";
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    headers.erase("authorization");
    if (!token_.empty() && url.origin() == endpoint_.origin()) headers["authorization"] = "Bearer " + token_;
    if (endpoint_.scheme == "https" && url.scheme != "https") {
      fail("{} sent us to {} without TLS; check HF_ENDPOINT and the network", endpoint_.host, url.host);
    }
    Reply reply = http_get(url, headers, sink);
    if (reply.succeeded()) return reply;
    if (reply.status / 100 != 3 || reply.header("location").empty()) explain(url, reply.status);
    url = url.follow(reply.header("location"));
  }
  fail("{} redirects without end for {}; check HF_ENDPOINT and the network", endpoint_.host, repository_);
}

void Remote::explain(const Url& url, int status) const {
  const std::string answer = str("{} answers {} for {}", url.host, status, repository_);
  if (status == 408 || status == 429 || status >= 500) throw Busy(answer + "; try again later");
  // The hub does not tell strangers whether a private repository exists.
  if (status == 401 || status == 403 || status == 404) {
    fail("{}: no such model, or no access; check the name, and for a gated or private model accept its terms and {}",
         answer, token_.empty() ? "set HF_TOKEN" : "check your token");
  }
  fail("{}; check HF_ENDPOINT and the proxy", answer);
}

}  // namespace inferrel::hub
