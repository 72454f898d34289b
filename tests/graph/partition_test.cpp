#include "graph/partition.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/matrices.h"
#include "graph/passes.h"
#include "support/random.h"

namespace inferrel {
namespace {

using testing::ElementsAre;

constexpr int64_t kWidth = 32;
constexpr int64_t kMatrixBytes = kWidth * kWidth * sizeof(float);
constexpr int64_t kPlenty = int64_t{1} << 30;

/// 12 layers of two matrices each, and a tied table as large as `table` matrices. Layers from `sharing` on attend to
/// the state of the one before them.
Network decoder(int64_t table, int sharing = 12) {
  Random random;
  GraphBuilder builder;
  const Matrix tied{"table", make_tensor({table * kWidth, kWidth}, random.floats(table * kWidth * kWidth))};
  const auto linear = [&](Value x) { return product(x, {random.matrix({kWidth, kWidth}, TensorType::f32)}); };
  Value x = embed(tied, builder.input(Entry::decode));
  op::Attention options{1, 1, kWidth, kWidth, 1};
  for (int layer = 0; layer < 12; ++layer) {
    const Value turned = rotate(linear(x), {{1, 0.1F}, 1}, {kWidth, RopePairs::halves});
    if (layer < sharing) options.state = builder.state({str("{}", layer), StateSpec::history, 1, kWidth, kWidth});
    x += linear(layer < sharing ? attend(options, turned, turned, turned) : attend(options, turned));
  }
  builder.output(product(select_outputs(x), {tied}));
  optimize(builder.network().graphs.at(Entry::decode));
  return std::move(builder.network());
}

std::vector<size_t> states_held(const Network& network, const std::vector<int64_t>& free_memory) {
  const Cuts cuts = plan_cuts(network, free_memory);
  std::vector<size_t> counts(cuts.size());
  for (int stage = 0; stage < std::ssize(cuts); ++stage) {
    counts[stage] = cut_stage(network, cuts, stage).network.states.size();
  }
  return counts;
}

TEST(Partition, SharesLayersByFreeMemory) {
  const Network network = decoder(1);
  EXPECT_THAT(states_held(network, {kPlenty, kPlenty}), ElementsAre(6, 6));
  EXPECT_THAT(states_held(network, {kPlenty, 3 * kPlenty}), ElementsAre(3, 9));
  EXPECT_THAT(states_held(network, {2 * kPlenty, kPlenty, 3 * kPlenty}), ElementsAre(4, 2, 6));
}

TEST(Partition, CountsTheWholeHeadOnlyIfMemoryIsShort) {
  const Network network = decoder(8);
  EXPECT_THAT(states_held(network, {kPlenty, kPlenty}), ElementsAre(5, 7));
  EXPECT_THAT(states_held(network, {17 * kMatrixBytes, 17 * kMatrixBytes}), ElementsAre(4, 8));
}

TEST(Partition, KeepsLayersThatShareAStateTogether) {
  EXPECT_THAT(states_held(decoder(1, 4), {kPlenty, kPlenty}), ElementsAre(3, 1));
}

TEST(Partition, SendsOneActivationAndHoldsEachMatrixOnce) {
  const Network network = decoder(8);
  const Cuts cuts = plan_cuts(network, std::vector<int64_t>(3, kPlenty));
  std::map<std::string, int> holder;
  for (int stage = 0; stage < 3; ++stage) {
    const StageNetwork part = cut_stage(network, cuts, stage);
    const Graph& layers = part.network.graphs.at(Entry::decode);
    EXPECT_EQ(layers.nodes[layers.output].width, kWidth);
    EXPECT_EQ(layers.axes[layers.nodes[layers.output].axis].kind, stage == 2 ? RowAxis::outputs : RowAxis::inputs);
    for (const auto& [entry, graph] : part.network.graphs) {
      for (const Node& node : graph.nodes) {
        for (const Matrix* matrix : matrices_of(node))
          EXPECT_EQ(holder.emplace(matrix->name, stage).first->second, stage);
      }
    }
  }
  EXPECT_EQ(holder.size(), 25);
}

}  // namespace
}  // namespace inferrel
