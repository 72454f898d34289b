// The registry, and the way from a checkpoint to a definition.

#include "architectures/core/definition.h"
#include "support/errors.h"

namespace inferrel {
namespace {

using ::testing::ElementsAre;

Tensor stored(std::string name, const Shape& shape = {2}) {
  Tensor tensor = make_tensor(shape, Floats(element_count(shape), 3));
  tensor.origin = std::move(name);
  return tensor;
}

Checkpoint gguf(const std::string& architecture) {
  Checkpoint checkpoint;
  checkpoint.path = "toy.gguf";
  checkpoint.metadata.set("general.architecture", architecture);
  return checkpoint;
}

Checkpoint folder(const Metadata::Strings& classes, const std::vector<std::string>& tensors = {}) {
  Checkpoint checkpoint;
  checkpoint.naming = Naming::hugging_face;
  checkpoint.metadata.set("architectures", classes);
  for (const std::string& name : tensors) checkpoint.tensors[name] = stored(name);
  return checkpoint;
}

class Toy : public Architecture {
 public:
  static constexpr Capabilities kCapabilities{.embed_text = true, .frames = true};
  static inline int instances = 0;

  Toy() { ++instances; }
  void map_folder(FolderView& view) const override { view.rename({{"words", "table"}}); }
  void build(GraphBuilder& graph, const Scope& model) const override {
    graph.output(embed(model["table"].matrix({5, 4}), graph.input(Entry::text)));
  }
};

REGISTER_ARCHITECTURE(Toy, {.name = "registered-toy", .hf = {"RegisteredToyModel"}});

class Registry : public ::testing::Test {
 protected:
  Registry() {
    Toy::instances = 0;
    registry.add<Toy>({.name = "toy", .hf = {"ToyModel", "ToyForFun"}});
  }

  ArchitectureRegistry registry;
};

TEST_F(Registry, IsFilledBeforeMain) {
  EXPECT_EQ(ArchitectureRegistry::global().find(folder({"RegisteredToyModel"})).name, "registered-toy");
}

TEST_F(Registry, KeepsTheBuiltInArchitecturesThroughStaticLinking) {
  const ArchitectureRegistry& global = ArchitectureRegistry::global();
  for (const char* name : {"llama", "gpt2", "qwen3", "qwen3moe", "gemma3", "qwen35", "bert", "t5", "mert"}) {
    EXPECT_TRUE(global.records().contains(name)) << name;
  }
  for (const auto& [name, record] : global.records()) {
    EXPECT_EQ(&global.find(gguf(name)), &record);
    for (const std::string& hf : record.hf) {
      Checkpoint checkpoint = folder({hf});
      if (!record.hf_setting.empty()) checkpoint.metadata.set(record.hf_setting, int64_t{2});
      if (!record.hf_value.empty()) checkpoint.metadata.set(record.hf_setting, record.hf_value);
      EXPECT_EQ(&global.find(checkpoint), &record);
    }
    EXPECT_FALSE(record.capabilities.names().empty()) << name;
    EXPECT_NE(record.create(), nullptr) << name;
  }
}

TEST_F(Registry, RefusesADuplicateAndAddsNothing) {
  EXPECT_THAT([&] { registry.add<Toy>({.name = "toy", .hf = {"New"}}); }, fails_with("two", "toy"));
  EXPECT_THAT([&] { registry.add<Toy>({.name = "other", .hf = {"New", "ToyForFun"}}); },
              fails_with("toy", "other", "ToyForFun"));
  EXPECT_EQ(registry.records().size(), 1);
  EXPECT_THAT([&] { registry.find(folder({"New"})); }, fails_with("New"));
}

TEST_F(Registry, FindsByGgufNameOrByClass) {
  EXPECT_EQ(registry.find(gguf("toy")).name, "toy");
  EXPECT_EQ(registry.find(folder({"Unknown", "ToyForFun"})).name, "toy");
  EXPECT_THAT([&] { registry.find(gguf("ToyModel")); }, fails_with("ToyModel", "inferrel architectures"));
  EXPECT_THAT([&] { registry.find(folder({"toy"})); }, fails_with("\"toy\"", "not supported"));
  EXPECT_THAT([&] { registry.find(Checkpoint{}); }, fails_with("general.architecture"));
  EXPECT_THAT([&] { registry.find(folder({})); }, fails_with("\"architectures\""));
}

TEST_F(Registry, TellsTheOwnersOfOneClassApartByASetting) {
  registry.add<Toy>({.name = "red", .hf = {"ToyModel", "RedModel"}, .hf_setting = "colour", .hf_value = "red"});
  Checkpoint checkpoint = folder({"ToyModel"});
  checkpoint.metadata.set("colour", "blue");
  EXPECT_EQ(registry.find(checkpoint).name, "toy");
  checkpoint.metadata.set("colour", "red");
  EXPECT_EQ(registry.find(checkpoint).name, "red");
  EXPECT_EQ(registry.find(folder({"RedModel"})).name, "red");
}

TEST_F(Registry, InstantiatesNothingAndReadsNoWeightUntilNeeded) {
  Checkpoint checkpoint = gguf("toy");
  EXPECT_THAT(registry.find(checkpoint).capabilities.names(), ElementsAre("embed_text", "frames"));
  EXPECT_EQ(Toy::instances, 0);

  checkpoint.tensors["table.weight"] = {{5, 4}, TensorType::f32, "table", []() -> RowReader { fail("read too soon"); }};
  const Definition definition = define_model(checkpoint, {}, registry);
  EXPECT_EQ(Toy::instances, 1);
  EXPECT_EQ(definition.architecture, "toy");
  EXPECT_TRUE(definition.capabilities.embed_text);
  EXPECT_FALSE(definition.capabilities.generate);
  EXPECT_EQ(definition.network.vocabulary, 5);
}

TEST_F(Registry, HoldsAFolderToItsContractInItsOwnWords) {
  Checkpoint checkpoint = folder({"ToyModel"}, {"words.bias"});
  checkpoint.path = "models/toy";
  const auto define = [&] { define_model(checkpoint, {}, registry); };
  EXPECT_THAT(define, fails_with("models/toy", "words.weight", "missing"));
  checkpoint.tensors["words.weight"] = stored("words.weight", {4, 5});
  EXPECT_THAT(define, fails_with("words.weight", "[4, 5]"));
  checkpoint.tensors["words.weight"] = stored("words.weight", {5, 4});
  EXPECT_THAT(define, fails_with("words.bias", "no place"));
  checkpoint.tensors.erase("words.bias");
  EXPECT_NO_THROW(define());
}

std::vector<std::string> names_in(const FolderView& view) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : view.checkpoint().tensors) names.push_back(name);
  return names;
}

TEST(FolderView, RenamesWholePartsOnly) {
  FolderView view(folder({}, {"model.norm.weight", "model.layers.0.prenorm.weight", "model.layers.0.norm.weight",
                              "model.layers.0.norm_2.norm.bias"}),
                  "toy");
  view.rename({{"^model", ""}, {"^norm", "output_norm"}, {"layers", "blk"}, {"norm", "n"}});
  EXPECT_THAT(names_in(view),
              ElementsAre("blk.0.n.weight", "blk.0.norm_2.n.bias", "blk.0.prenorm.weight", "output_norm.weight"));
  for (const auto& [name, tensor] : view.checkpoint().tensors) EXPECT_EQ(view.stored_name(name), tensor.origin);
}

TEST(FolderView, RenamesWithinAModuleAndRefusesACollision) {
  FolderView view(folder({}, {"encoder.q", "decoder.q", "decoder.k"}), "toy");
  view.rename({{"q", "cross"}}, "^decoder");
  EXPECT_THAT(names_in(view), ElementsAre("decoder.cross", "decoder.k", "encoder.q"));
  EXPECT_THAT([&] { view.rename({{"k", "cross"}}); }, fails_with("decoder.q", "decoder.k"));
}

TEST(FolderView, DropsAndTransforms) {
  FolderView view(folder({}, {"visual.a", "visualiser.a", "norm.weight"}), "toy");
  view.drop({"visual"});
  view.transform({"norm"}, plus_one);
  EXPECT_THAT(names_in(view), ElementsAre("norm.weight", "visualiser.a"));
  EXPECT_EQ(view.tensors()["norm.weight"].floats(), (Floats{4, 4}));
  EXPECT_EQ(view.tensors()["visualiser.a"].floats(), (Floats{3, 3}));
}

TEST(FolderView, ChecksBiasesAgainstTheSettings) {
  const FolderView view(folder({}, {"q.weight", "q.bias", "k.weight"}), "toy");
  EXPECT_NO_THROW(view.expect_biases({"q", "absent"}, true));
  EXPECT_THAT([&] { view.expect_biases({"q", "k"}, true); }, fails_with("k.bias", "missing"));
  EXPECT_THAT([&] { view.expect_biases({"q", "k"}, false); }, fails_with("q.bias", "not called for"));
}

TEST(FolderView, MapsSettings) {
  Checkpoint checkpoint = folder({});
  checkpoint.metadata.set("d_model", int64_t{1});
  checkpoint.metadata.set("text_config.d_model", int64_t{8});
  checkpoint.metadata.set("act", "relu");
  FolderView view(checkpoint, "toy");
  view.assume({{"act", "gelu"}, {"layers", int64_t{2}}});
  view.alias({{"hidden_size", "d_model"}, {"layers", "absent"}});
  view.copy({{"width", "hidden_size"}, {"depth", "layers"}, {"inferrel.activation", "act"}, {"other", "absent"}});
  EXPECT_TRUE(view.checkpoint().metadata.entries() == (Metadata::Entries{{"general.architecture", "toy"},
                                                                         {"inferrel.activation", "relu"},
                                                                         {"toy.depth", int64_t{2}},
                                                                         {"toy.width", int64_t{8}}}));
  EXPECT_NO_THROW(view.require("absent", true));
  EXPECT_NO_THROW(view.require("act", "relu"));
  EXPECT_THAT([&] { view.require("act", "silu"); }, fails_with("act", "relu", "silu", "toy"));
}

TEST(FolderView, StacksExpertsInTheOrderOfTheirNumbers) {
  Checkpoint checkpoint = folder({}, {"model.embed_tokens.weight"});
  for (const char* key : {"hidden_size", "num_hidden_layers", "num_attention_heads"})
    checkpoint.metadata.set(key, int64_t{1});
  Floats numbers;
  for (int expert = 0; expert < 12; ++expert) {
    numbers.push_back(static_cast<float>(expert));
    checkpoint.tensors[str("model.layers.0.mlp.experts.{}.up_proj.weight", expert)] =
        make_tensor({1, 1}, {numbers.back()});
  }
  FolderView view(checkpoint, "toy");
  map_standard(view);
  ASSERT_THAT(names_in(view), ElementsAre("blk.0.ffn_up_exps.weight", "token_embd.weight"));
  EXPECT_EQ(view.tensors()["blk.0.ffn_up_exps.weight"].floats(), numbers);
}

}  // namespace
}  // namespace inferrel
