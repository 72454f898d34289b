#include "loading/flat_json.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace inferrel {
namespace {

std::string flatten(const std::string& json, RepeatedKeys repeated = RepeatedKeys::last_wins) {
  Metadata metadata;
  flatten_json(json, "settings.json", "", metadata, repeated);
  std::string text;
  for (const auto& [key, value] : metadata.entries()) text += str("{}={} ", key, to_string(value));
  return text;
}

TEST(FlatJson, NestsWithDotsAndDropsNulls) {
  EXPECT_EQ(flatten(R"({"a": {"b": 1.5, "c": null, "d": {}}, "e": true})"), "a.b=1.5 e=true ");
}

TEST(FlatJson, ArraysOfOneKindAreLists) {
  EXPECT_EQ(flatten(R"({"a": [1, 2.5], "b": [true, false], "c": ["x"], "d": []})"),
            R"(a=[1, 2.5] b=[1, 0] c=["x"] d=[] )");
}

TEST(FlatJson, OtherArraysAreIndexed) {
  EXPECT_EQ(flatten(R"({"a": [[1, 2], [3]], "b": [{"x": 1}, {"x": 2}], "c": [null, 1, "y"]})"),
            R"(a.0=[1, 2] a.1=[3] b.0.x=1 b.1.x=2 c.1=1 c.2="y" )");
}

TEST(FlatJson, ReadsPythonsSpecialNumbers) {
  EXPECT_EQ(flatten(R"({"a": [0, Infinity], "b": -Infinity, "c": NaN, "d": {"__float__": "NaN"}, "e": "\" NaN"})"),
            R"(a=[0, inf] b=-inf c=nan d=nan e="\" NaN" )");
}

TEST(FlatJson, RepeatedKeys) {
  EXPECT_EQ(flatten(R"({"a": 1, "a": 2})"), "a=2 ");
  EXPECT_THAT([] { flatten(R"({"a": 1, "a": 2})", RepeatedKeys::refuse); }, fails_with("a appears twice"));
}

TEST(FlatJson, RefusesBrokenAndEndlessDocuments) {
  EXPECT_THAT([] { flatten(R"({"a": )"); }, fails_with("settings.json", "invalid JSON"));
  EXPECT_THAT([] { flatten(std::string(100000, '[')); }, fails_with("settings.json", "nested"));
}

}  // namespace
}  // namespace inferrel
