#include "backends/devices.h"
#include "graph/buffer_plan.h"
#include "graph/builder.h"
#include "graph/passes.h"
#include "graph/scope.h"
#include "support/errors.h"
#include "support/runner.h"

namespace inferrel {
namespace {

constexpr int64_t kWidth = 32;

template <class Op>
std::vector<Node> nodes_of(const Graph& graph) {
  std::vector<Node> found;
  for (const Node& node : graph.nodes) {
    if (node.as<Op>()) found.push_back(node);
  }
  return found;
}

/// Follows each value into its buffer, and finds it still there when it is read.
void expect_sound_plan(const Graph& graph) {
  const BufferPlan plan = plan_buffers(graph);
  std::vector<int> holder(plan.buffers, kNone);
  const auto expect_intact = [&](int id) {
    while (id != kNone && graph.nodes[id].as<op::Slice>()) id = graph.nodes[id].inputs[0];
    if (id == kNone || graph.nodes[id].as<op::Constant>()) return;
    EXPECT_EQ(holder.at(plan.buffer_of[id]), id);
  };
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    if (plan.buffer_of[id] != kNone) holder.at(plan.buffer_of[id]) = id;
    for (const int input : graph.nodes[id].inputs) expect_intact(input);
  }
  expect_intact(graph.output);
}

class Passes : public ::testing::Test {
 protected:
  Value linear(Value x, TensorType type = TensorType::q8_0) {
    return product(x, {random.matrix({kWidth, kWidth}, type), random.floats(kWidth)});
  }
  Value norm(Value x) { return normalize(x, {NormKind::rms, kWidth, 1e-5F, random.floats(kWidth)}); }
  static Value attention(Value queries, Value keys, Value values) {
    return attend({2, 2, 16, 16, 0.1F}, queries, keys, values);
  }

  Value experts(Value x) {
    const Value routing = route(slice(x, 0, 4), {2, true});
    const auto project = [&](Value y) { return expert_product(y, {random.matrix({4, kWidth, kWidth})}, routing); };
    return mix(project(activate(project(x), Activation::silu) * project(x)), routing);
  }

  Value block(Value x) {
    Value normed = norm(x);
    x += linear(attention(linear(normed), linear(normed), linear(normed, TensorType::f16)));
    normed = norm(x);
    return x + linear(activate(linear(normed), Activation::silu) * linear(normed));
  }

  /// The graph after the passes, which must have kept its bits.
  Graph optimized(Value output) {
    builder.output(output);
    Network network = builder.network();
    Graph& graph = network.graphs.at(Entry::decode);
    optimize(graph);
    expect_sound_plan(builder.graph());
    expect_sound_plan(graph);
    Runner before(builder.network(), *device);
    Runner after(network, *device);
    const std::vector<Table> inputs{random.table(9, kWidth), random.table(1, kWidth), random.table(4, kWidth)};
    for (const int64_t outputs : {0, 2, 9}) {
      const std::vector<Table> expected = before.run(inputs, Entry::decode, outputs);
      const std::vector<Table> actual = after.run(inputs, Entry::decode, outputs);
      for (size_t i = 0; i < inputs.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i]));
    }
    return graph;
  }

  std::shared_ptr<Device> device = open_device({.threads = 1});
  Random random;
  GraphBuilder builder;
  Value input = builder.input(Entry::decode, kWidth);
};

TEST_F(Passes, LetOnlyWhatIsStoredNarrowRound) {
  const Matrix table = random.matrix({kWidth, kWidth}, TensorType::bf16);
  GraphBuilder of_tokens;
  const Value x = embed(table, of_tokens.input(Entry::decode));
  const Matrix wide = random.matrix({kWidth, kWidth}, TensorType::f32);
  const Matrix narrow = random.matrix({kWidth, kWidth}, TensorType::f16);
  const Value y = linear(product(product(attention(x, x, x), {wide}), {narrow}), TensorType::f16);
  of_tokens.output(product(y, {table}));
  Graph graph = of_tokens.graph();
  allow_rounding_as_stored(graph, {table.name, wide.name, narrow.name});
  std::vector<bool> rounds;
  for (const Node& node : graph.nodes) {
    if (const auto* step = node.as<op::Attention>()) rounds.push_back(step->rounds);
    if (const auto* step = node.as<op::Linear>()) rounds.push_back(step->parts[0].matrix.rounds);
  }
  EXPECT_EQ(rounds, std::vector({false, false, true, false, false}));
}

TEST_F(Passes, MakeATransformerBlockFourProductsAndAttention) {
  const Graph graph = optimized(block(input));
  const std::vector<Node> products = nodes_of<op::Linear>(graph);
  ASSERT_EQ(products.size(), 4);
  EXPECT_EQ(graph.nodes.size() - nodes_of<op::Slice>(graph).size(), 6);  // with the input
  EXPECT_EQ(products[0].as<op::Linear>()->parts.size(), 3);
  EXPECT_TRUE(products[2].as<op::Linear>()->gated);
  for (const int i : {0, 2}) EXPECT_TRUE(products[i].as<op::Linear>()->norm);
  for (const int i : {1, 3}) EXPECT_NE(products[i].inputs[op::Linear::residual], kNone);
}

TEST_F(Passes, SelectOutputsRightAfterTheLastAttention) {
  const Value x = block(input);
  const Graph graph = optimized(linear(select_outputs(x + experts(norm(x)))));
  std::vector<int64_t> rows;
  for (const Node& node : nodes_of<op::Linear>(graph)) rows.push_back(graph.rows(node.axis, 100, 1));
  EXPECT_EQ(rows, (std::vector<int64_t>{100, 1, 1, 1, 2, 2, 1}));
}

TEST_F(Passes, LeaveAValueThatOthersRead) {
  const Value normed = norm(input);
  const Value shared = linear(normed);
  const Graph graph = optimized(activate(shared, Activation::relu) * shared + normed);
  EXPECT_EQ(nodes_of<op::Norm>(graph).size(), 1);
  EXPECT_EQ(nodes_of<op::Activate>(graph).size(), 1);
}

TEST_F(Passes, DropWhatNothingNeedsButNotWhatIsRemembered) {
  remember(builder.state({"kept", StateSpec::encoded, 1, kWidth, kWidth}), input, input);
  linear(input);
  optimize(builder.graph());
  EXPECT_EQ(nodes_of<op::Remember>(builder.graph()).size(), 1);
  EXPECT_EQ(builder.graph().nodes.size(), 2);
}

TEST_F(Passes, KeepTheBitsOfRandomGraphs) {
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    std::vector<Value> values{builder.input(Entry::decode, kWidth)};
    // Mostly a recent value, so that chains form and the passes have work.
    const auto pick = [&] { return values[std::max<int64_t>(0, std::ssize(values) - 1 - random.between(0, 7) / 3)]; };
    const auto next = [&](Value a, Value b) {
      switch (random.between(0, 13)) {
        case 0: return norm(a);
        case 1: return activate(a, Activation::tanh);
        case 2: return a + b;
        case 3: return norm(a * b);
        case 4: return a + random.floats(kWidth);
        case 5: return attention(a, b, b);
        case 6: return experts(norm(a));
        case 7: return concat(std::array{slice(a, 20, 12), slice(b, 0, 20)});
        case 8: return convolve(a, {random.matrix({kWidth, 2 * kWidth})}, {2, 1, 1});
        case 9: return activate(linear(a), Activation::sigmoid) * linear(a);
        case 10: return linear(a) + b;
        default: return linear(a) * (random.between(0, 1) ? 1 : 0.25);
      }
    };
    while (values.size() < 10) {
      const Value a = pick();
      values.push_back(next(a, pick()));
    }
    optimized(round % 2 ? select_outputs(values.back())
                        : linear(select_outputs(values.back())) + select_outputs(pick()));
  }
}

using Buffers = Passes;

TEST_F(Buffers, DoNotGrowWithDepth) {
  Value x = input;
  for (int layer = 0; layer < 20; ++layer) x = block(x);
  EXPECT_LE(plan_buffers(optimized(x)).buffers, 4);
}

using Builder = Passes;

TEST_F(Builder, RefusesSizesThatDoNotFit) {
  EXPECT_THAT([&] { input + slice(input, 0, 5); }, fails_with("32 and 5"));
  EXPECT_THAT([&] { input + select_outputs(input); }, fails_with("different rows"));
  EXPECT_THAT([&] { slice(input, 30, 3); }, fails_with("slice"));
  EXPECT_THAT([&] { product(input, {random.matrix({4, 31})}); }, fails_with("matrix0"));
  EXPECT_THAT([&] { normalize(input, {NormKind::rms, 5, 0}); }, fails_with("span"));
  EXPECT_THAT([&] { route(input, {33, true}); }, fails_with("experts"));
  EXPECT_THAT([&] { attend({4, 3, 8, 8, 1}, input, input, input); }, fails_with("heads"));
  EXPECT_THAT([&] { rotate(input, {Floats(5), 1}, {8, RopePairs::halves}); }, fails_with("RoPE"));
  EXPECT_THAT([&] { rotate(input, {Floats(), 1}, {8, RopePairs::halves}); }, fails_with("no columns"));
}

TEST_F(Builder, SharesAnglesBetweenLayers) {
  for (const float frequency : {1.0F, 0.5F, 1.0F}) rotate(linear(input), {{frequency}, 1}, {8, RopePairs::halves});
  EXPECT_EQ(nodes_of<op::RopeAngles>(builder.graph()).size(), 2);
  EXPECT_EQ(nodes_of<op::Positions>(builder.graph()).size(), 1);
}

class Contracts : public ::testing::Test {
 protected:
  void add(const std::string& name, const Shape& shape) {
    Tensor& tensor = checkpoint.tensors[name] = make_tensor(shape, Floats(element_count(shape)));
    tensor.origin = "stored " + name;
  }

  Checkpoint checkpoint;
  Contract contract{checkpoint, "toy"};
  Scope model{contract};
};

TEST_F(Contracts, NameAMissingTensorAsTheFileWould) {
  contract.stored_name = [](const std::string& name) { return "model." + name; };
  add("up.weight", {2, 3});
  EXPECT_THAT([&] { model.layers(2)[1]["up"].matrix({2, 3}); }, fails_with("model.blk.1.up.weight", "missing"));
  EXPECT_TRUE(model["up"].bias({2}).empty());
  EXPECT_THAT([&] { model.with_biases()["up"].bias({2}); }, fails_with("up.bias", "missing"));
}

TEST_F(Contracts, NameAMisshapenTensor) {
  add("up.weight", {2, 1, 3});
  EXPECT_THAT([&] { model["up"].matrix({3, 2}); }, fails_with("stored up.weight", "[2, 1, 3]", "[3, 2]"));
  EXPECT_EQ(model["up"].tensor({2, 3}).shape, (Shape{2, 3}));
}

TEST_F(Contracts, NameAnUnreadableType) {
  add("up.weight", {2, 3});
  checkpoint.tensors["up.weight"].type = static_cast<TensorType>(27);
  EXPECT_THAT([&] { model["up"].matrix({2, 3}); }, fails_with("stored up.weight", "I64"));
}

TEST_F(Contracts, NameAnUnusedTensorUnlessItIsSkipped) {
  for (const char* name : {"v.blk.0.weight", "v", "value.weight"}) add(name, {4});
  model["v"].skip();
  EXPECT_TRUE(model["value"].has());
  EXPECT_THAT([&] { contract.close(); }, fails_with("stored value.weight", "toy"));
  model["value"].floats({4});
  EXPECT_NO_THROW(contract.close());
}

TEST_F(Contracts, ReadSettingsByLayer) {
  checkpoint.metadata.set("toy.heads", Metadata::Integers{4, 0});
  checkpoint.metadata.set("inferrel.heads", int64_t{9});
  checkpoint.metadata.set("inferrel.period", int64_t{3});
  const std::vector<Scope> layers = model.layers(3);
  EXPECT_EQ(layers[0].size("heads"), 4);
  EXPECT_THAT([&] { layers[1].size("heads"); }, fails_with("toy.heads", "is 0"));
  EXPECT_THAT([&] { layers[2].size("heads"); }, fails_with("toy.heads", "layer 2"));
  EXPECT_THAT([&] { model.size("width"); }, fails_with("toy.width"));
  EXPECT_EQ(model.size("width", 7), 7);
  EXPECT_TRUE(layers[1].in_pattern("marks", "period", 2));
  EXPECT_FALSE(layers[2].in_pattern("marks", "period", 2));
  EXPECT_FALSE(layers[1].in_pattern("heads", "period", 2));
  EXPECT_THAT([&] { model.layers(kMostLayers + 1); }, fails_with("layers"));
}

TEST_F(Contracts, RefuseSettingsOutOfRange) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  checkpoint.metadata.set("toy.scale",
                          Metadata::Numbers{std::numeric_limits<double>::quiet_NaN(), kInfinity, 1e300, 0});
  const std::vector<Scope> layers = model.layers(4);
  for (const int layer : {0, 1, 2}) {
    EXPECT_THAT([&] { layers[layer].number("scale"); }, fails_with("toy.scale", "finite"));
  }
  EXPECT_EQ(layers[1].bound("scale"), kInfinity);
  EXPECT_THAT([&] { layers[3].positive("scale"); }, fails_with("toy.scale", "above 0"));

  checkpoint.metadata.set("toy.groups", int64_t{3});
  EXPECT_EQ(model.divisor("groups", 6, "heads"), 3);
  EXPECT_THAT([&] { model.divisor("groups", 8, "heads"); }, fails_with("toy.groups", "divide heads"));
  EXPECT_THAT([&] { model.size("groups", {}, 2); }, fails_with("toy.groups", "1 to 2"));
  EXPECT_THAT([&] { model.size("width", 0); }, fails_with("toy.width", "imply"));
}

TEST_F(Contracts, RefuseAnEmptyTensor) {
  add("up.weight", {0, 3});
  EXPECT_THAT([&] { model["up"].matrix({0, 3}); }, fails_with("stored up.weight", "empty"));
}

TEST_F(Contracts, ChooseTypesWhenAskedToQuantize) {
  using enum TensorType;
  const auto chosen = [&](std::string_view mix, const Scope& scope, int64_t width = 256) {
    contract.quantization.emplace(mix);
    add(scope.name() + ".weight", {2, width});
    return scope.matrix({2, width}).tensor.type;
  };
  const std::vector<Scope> layers = model.layers(16);
  std::vector<int64_t> raised;
  for (const Scope& layer : layers) {
    EXPECT_EQ(chosen("Q4_K_M", layer["attn_q"]), q4_k);
    EXPECT_EQ(chosen("Q5_K_S", layer["attn_v"]), q5_k);
    EXPECT_EQ(chosen("Q4_K_M", layer["attn_v"]), chosen("Q4_K_M", layer["ffn_down"]));
    if (chosen("q4_k_m", layer["attn_v"]) == q6_k) raised.push_back(layer.layer());
  }
  EXPECT_EQ(raised, (std::vector<int64_t>{0, 1, 4, 7, 10, 13, 14, 15}));

  // The embedding makes the logits until there is a head.
  EXPECT_EQ(chosen("Q4_0", model["token_embd"]), q6_k);
  EXPECT_EQ(chosen("Q4_0", model["output"]), q6_k);
  EXPECT_EQ(chosen("Q4_0", model["token_embd"]), q4_0);
  EXPECT_EQ(chosen("Q8_0", model["output"]), q8_0);
  EXPECT_EQ(chosen("BF16", model["output"]), bf16);

  EXPECT_EQ(chosen("Q4_K_M", layers[2]["attn_q"], 96), q5_0);
  EXPECT_EQ(chosen("Q4_K_M", model["output"], 96), q8_0);
  EXPECT_EQ(chosen("Q4_K_M", layers[2]["attn_q"], 50), f32);
  EXPECT_EQ(layers[0]["attn_q"].exact_matrix({2, 256}).tensor.type, f32);
  EXPECT_THAT([] { Quantization("Q7_X"); }, fails_with("Q7_X", "Q8_0"));
}

}  // namespace
}  // namespace inferrel
