#include "backends/placement.h"

#include <gmock/gmock.h>

#include "backends/check.h"

namespace inferrel {
namespace {

using ::testing::UnorderedElementsAre;

/// Two layers, each with one dense matrix and one of experts. Every matrix counts as one byte.
std::set<std::string> placed(const Offload& offload, int64_t budget, const std::string& output = "output") {
  Random random;
  const auto named = [&](const std::string& name, const Shape& shape) {
    return Matrix{name, random.matrix(shape).tensor};
  };
  GraphBuilder builder;
  Value x = embed(named("token_embd", {8, 8}), builder.input(Entry::decode));
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    x = product(x, {named(layer + "dense", {8, 8})});
    const Value routing = route(slice(x, 0, 4), {2, true});
    x = mix(expert_product(x, {named(layer + "experts", {4, 8, 8})}, routing), routing);
  }
  builder.output(product(x, {named(output, {8, 8})}));
  return place_on_gpu(builder.network(), offload, budget, [](const Matrix&) { return 1; });
}

TEST(Placement, GivesUpTheLookupTableFirstAndThenExperts) {
  EXPECT_EQ(placed({}, 6).size(), 6);
  EXPECT_THAT(placed({}, 4), UnorderedElementsAre("output", "blk.0.dense", "blk.1.dense", "blk.1.experts"));
  EXPECT_THAT(placed({}, 2), UnorderedElementsAre("output", "blk.1.dense"));
  EXPECT_TRUE(placed({}, -5).empty());
}

TEST(Placement, CountsASharedMatrixOnce) { EXPECT_EQ(placed({}, 5, "token_embd").size(), 5); }

TEST(Placement, KeepsExpertsOffWhenAsked) {
  EXPECT_THAT(placed({.cpu_experts = true}, 9),
              UnorderedElementsAre("token_embd", "output", "blk.0.dense", "blk.1.dense"));
}

TEST(Placement, CountsLayersFromTheOutputBack) {
  EXPECT_THAT(placed({.gpu_layers = 1}, 9), UnorderedElementsAre("token_embd", "output"));
  EXPECT_THAT(placed({.gpu_layers = 2}, 9),
              UnorderedElementsAre("token_embd", "output", "blk.1.dense", "blk.1.experts"));
  EXPECT_EQ(placed({.gpu_layers = 99}, 9).size(), 6);
}

}  // namespace
}  // namespace inferrel
