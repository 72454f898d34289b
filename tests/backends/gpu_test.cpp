// What only a GPU does. Its operations are tested with the CPU's, by check().

#include <numeric>

#include "backends/check.h"
#include "backends/devices.h"
#include "base/out_of_memory.h"
#include "graph/passes.h"
#include "support/errors.h"

namespace inferrel {
namespace {

class Gpu : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!name.starts_with("cuda")) GTEST_SKIP() << "there is no GPU here " << gpu_problem();
  }

  /// Token ids through two layers with experts.
  Network small_model() {
    const auto named = [&](const std::string& own, const Shape& shape) {
      return op::Linear::Part{{own, random.matrix(shape).tensor}, random.floats(element_count(shape) / shape.back())};
    };
    GraphBuilder builder;
    Value x = embed(named("token_embd", {50, 24}).matrix, builder.input(Entry::decode));
    for (const std::string layer : {"blk.0.", "blk.1."}) {
      x += product(normalize(x, {NormKind::rms, 24, 0.1F}), named(layer + "dense", {24, 24}));
      const Value routing = route(slice(x, 0, 6), {3, true});
      const Value gate = activate(expert_product(x, named(layer + "gate", {6, 10, 24}), routing), Activation::sigmoid);
      const Value hidden = gate * expert_product(x, named(layer + "up", {6, 10, 24}), routing);
      x = mix(expert_product(hidden, named(layer + "down", {6, 24, 10}), routing), routing) * 0.1;
    }
    builder.output(product(x, named("output", {50, 24})));
    optimize(builder.graph());
    return builder.network();
  }

  std::string name = device_names().back();
  Random random;
};

TEST_F(Gpu, GivesTheSameResultWithAnyPartOnTheCpu) {
  const Network network = small_model();
  const auto cpu = open_device({"cpu"});
  // With the last, nothing fits beside the room to work in.
  for (const DeviceOptions& options : {DeviceOptions{name},
                                       {.name = name, .offload = {.cpu_experts = true}},
                                       {.name = name, .offload = {.gpu_layers = 2}},
                                       {.name = name, .memory = 8 << 20}}) {
    const auto gpu = open_device(options);
    Runner ours(network, *gpu, Precision::f32);
    Runner reference(network, *cpu, Precision::f32);
    for (const int64_t rows : {1, 1, 1, 9, 150}) {
      Table ids;
      while (std::ssize(ids) < rows) ids.push_back({static_cast<double>(random.between(0, 49))});
      EXPECT_TRUE(is_near(ours.run({ids})[0], reference.run({ids})[0], 1e-4)) << rows << " rows";
    }
  }
}

TEST_F(Gpu, NamesTheSizesWhenMemoryRunsOutAndGoesOn) {
  GraphBuilder builder;
  builder.output(repeat(builder.input(Entry::decode), 1, 1024));
  const auto gpu = open_device({.name = name, .memory = 1 << 20});
  Runner runner(builder.network(), *gpu);
  for (int round = 0; round < 3; ++round) {
    for (const double value : {1, 2, 3}) EXPECT_EQ(runner.run({{{value}}})[0], Table{Row(1024, value)});
    EXPECT_THAT([&] { runner.run({random.table(512, 1)}); }, fails_with("2.0 MiB", name, "is free"));
  }
  // More than any GPU has, so that it is the driver that refuses.
  EXPECT_THROW(open_device({name})->allocate(int64_t{1} << 46, "tests"), OutOfMemory);
  EXPECT_EQ(runner.run({{{4}}})[0], Table{Row(1024, 4)});
}

TEST_F(Gpu, ShortlistsTheLargestValuesInOrder) {
  const auto gpu = open_device({name});
  for (const auto& [width, count] : {std::pair(5, 5), {300, 1}, {2049, 64}, {270000, 40}}) {
    GraphBuilder builder;
    builder.output(builder.input(Entry::decode, width));
    const auto program = gpu->load(builder.network(), Precision::automatic);
    const auto executor = program->executor(Entry::decode);
    // Plain, with many ties, crowded into few classes of columns, and with what is not a number.
    Floats values = random.floats(4 * width);
    for (int i = 0; i < width; ++i) {
      values[width + i] = std::round(values[width + i] * 3);
      values[2 * width + i] += i % 256 < 3 ? 5 : 0;
      values[3 * width + i] = i == 3 ? NAN : i % 2 ? -INFINITY : values[3 * width + i];
    }
    const Segment all{4, 0, 4};
    const Rows rows = executor->run({.segments = {&all, 1}, .vectors = values, .shortlist = count});
    ASSERT_EQ(std::ssize(executor->shortlisted()), 4 * count);
    for (int row = 0; row < 4; ++row) {
      const auto rank = [&](Token column) {
        return std::isnan(values[row * width + column]) ? INFINITY : values[row * width + column];
      };
      std::vector<Token> order(width);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::partial_sort(order, order.begin() + count, {},
                                [&](Token column) { return std::pair(-rank(column), column); });
      for (int place = 0; place < count; ++place) {
        ASSERT_EQ(executor->shortlisted()[row * count + place], order[place]) << width << " wide, row " << row;
        EXPECT_EQ(std::isnan(rows[row][place]) ? INFINITY : rows[row][place], rank(order[place]));
      }
    }
  }
}

}  // namespace
}  // namespace inferrel
