#include "loading/hub/url.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace inferrel::hub {
namespace {

Url parse(std::string_view text) { return Url::parse(text, "the address"); }

TEST(Url, OriginIsTheServerThatIsReached) {
  EXPECT_EQ(parse("HTTPS://Hub.Example").origin(), "https://hub.example:443");
  EXPECT_EQ(parse("https://hub.example:443@other.example/").origin(), "https://other.example:443");
  EXPECT_EQ(parse("http://[::1]:8080?a#b").origin(), "http://[::1]:8080");
  EXPECT_EQ(parse("http://[::1]?a#b").target, "/?a");
  for (const char* text :
       {"http", "hub.example", "ftp://a", "http://", "http://a:0", "http://a:1:2", "http://a/\r\n"}) {
    EXPECT_THAT([&] { parse(text); }, fails_with("the address")) << text;
  }
}

TEST(Url, FollowsEachFormOfLink) {
  const auto follow = [](std::string_view link) {
    const Url url = parse("https://a.example/x/y?q=/z").follow(link);
    return url.origin() + url.target;
  };
  EXPECT_EQ(follow("http://b.example/n"), "http://b.example:80/n");
  EXPECT_EQ(follow("//b.example/n"), "https://b.example:443/n");
  EXPECT_EQ(follow("/n?u=http://c"), "https://a.example:443/n?u=http://c");
  EXPECT_EQ(follow("n"), "https://a.example:443/x/n");
}

TEST(Url, EncodesPaths) { EXPECT_EQ(encode_path("a b/é#?.json"), "a%20b/%C3%A9%23%3F.json"); }

TEST(Url, NoProxyMatchesWholeLabels) {
  const Url url = parse("https://cdn.hub.example");
  for (const char* list : {"*", "x, hub.example", ".hub.example", "*.example", "cdn.hub.example:443"}) {
    EXPECT_TRUE(bypasses_proxy(url, list)) << list;
  }
  for (const char* list : {"", ",", "ub.example", "hub.example:80"}) EXPECT_FALSE(bypasses_proxy(url, list)) << list;
}

}  // namespace
}  // namespace inferrel::hub
