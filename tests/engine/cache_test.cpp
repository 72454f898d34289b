// The prefix cache as requests meet it.

#include <fstream>

#include "engine/fake_device.h"
#include "engine/fixture.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

class Cache : public Engine {
 protected:
  ~Cache() override { fs::remove_all(folder); }

  /// Checks the answer, and gives the tokens that the cache spared.
  int64_t cached(Context& context, Request asked) const {
    asked.first_logits = std::ssize(asked.prompt) - 1;
    const auto trace = run(context, asked);
    expect_as_alone(asked, *trace);
    return trace->sequence->cached_tokens();
  }
  int64_t cached_after_restart(const Request& asked, ContextOptions options = {}) const {
    options.cache_folder = folder;
    Context context(model, options);
    return cached(context, asked);
  }

  void add_turn(Request& chat, int64_t length) {
    chat.checkpoints.push_back(std::ssize(chat.prompt));
    for (const Token token : text(length)) chat.prompt.push_back(token);
  }

  std::vector<fs::path> files() const {
    std::vector<fs::path> paths;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) paths.push_back(entry.path());
    }
    return paths;
  }

  fs::path folder = fs::temp_directory_path() / str("inferrel-cache-{}", std::random_device()());
};

INSTANTIATE_TEST_SUITE_P(, Cache, ::testing::Values(Family::dense, Family::window, Family::hybrid), family_name);

TEST_P(Cache, EvaluatesOnlyFromTheChangedTurnOn) {
  Context context(model);
  Request chat = request(200, 20);
  for (int turn = 0; turn < 14; ++turn) add_turn(chat, 200);
  EXPECT_EQ(cached(context, chat), 0);
  EXPECT_EQ(cached(context, chat), 2999);
  cached(context, request(12, 5));

  // As a template that drops the reasoning does, the next prompt has another answer than was generated.
  add_turn(chat, 90);
  add_turn(chat, 300);
  EXPECT_GE(cached(context, chat), 2999);
  chat.prompt[3100] = (chat.prompt[3100] + 1) % kPoisonToken;
  EXPECT_GE(cached(context, chat), 3090);

  // Another chat under the same system message.
  chat.prompt.resize(200);
  add_turn(chat, 50);
  EXPECT_GE(cached(context, chat), 200);
}

TEST_P(Cache, LearnsWhereRawPromptsPart) {
  Context context(model, {.batch = 100});
  const Tokens common = text(500);
  int64_t last = 0;
  for (int i = 0; i < 3; ++i) {
    Request asked = request(1000, 2);
    std::ranges::copy(common, asked.prompt.begin());
    asked.prompt[500] = i;
    last = cached(context, asked);
  }
  EXPECT_EQ(last, 500);
}

TEST_P(Cache, EvaluatesAStartOnceForAllWhoComeTogether) {
  Context context(model, {.batch = 100});
  const Tokens common = text(333);
  std::vector<std::pair<Request, std::shared_ptr<Trace>>> all;
  for (int i = 0; i < 5; ++i) {
    Request asked = request(360, 200);
    std::ranges::copy(common, asked.prompt.begin());
    asked.prompt[333] = i;
    all.emplace_back(asked, submit(context, asked));
  }
  while (all.back().second->tokens().empty()) context.step();
  EXPECT_EQ(all[0].second->finishes, 0);
  drain(context);
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(all[i].second->sequence->cached_tokens(), i == 0 ? 0 : 333);
    expect_as_alone(all[i].first, *all[i].second);
  }
}

TEST_P(Cache, IsBoundedByMemoryAlone) {
  for (const int64_t limit : {0, 1 << 20, 1 << 30}) {
    Context context(model, {.cache_memory = limit});
    const Request first = request(100, 1);
    context.complete(first);
    for (int i = 0; i < 60; ++i) context.complete(request(100, 1));
    ContextStatus status;
    context.report(status);
    EXPECT_LE(status.state_bytes, limit);
    EXPECT_EQ(cached(context, first) == 99, limit == 1 << 30);
  }
}

TEST_P(Cache, ServesNothingThatNanHasTouched) {
  for (const bool cancelled : {false, true}) {
    Context context(model, {.batch = 130});
    // NaN at 128 reaches the tokens just before it in the batch, which lie on a whole page.
    Request poisoned = request(300, 3);
    Request sound = poisoned;
    poisoned.prompt[128] = kPoisonToken;
    poisoned.prompt[299] = kPoisonToken;
    const auto sequence = context.submit(poisoned);
    context.step();
    if (cancelled) sequence->cancel();
    drain(context);
    sound.prompt.resize(135);
    const int64_t spared = cached(context, sound);
    EXPECT_TRUE(cancelled || spared == 0);
  }
}

TEST_P(Cache, SurvivesARestart) {
  Request chat = request(300, 10);
  add_turn(chat, 200);
  EXPECT_EQ(cached_after_restart(chat), 0);
  EXPECT_EQ(cached_after_restart(chat), 499);
  EXPECT_EQ(cached_after_restart(chat, {.cache_memory = 0}), 499);
  chat.prompt[310] = (chat.prompt[310] + 1) % kPoisonToken;
  EXPECT_GE(cached_after_restart(chat, tight(512, 512)), 300);
  EXPECT_EQ(fs::status(files()[0].parent_path()).permissions(), fs::perms::owner_all);
}

TEST_P(Cache, ReadsBackWhatLeftMemory) {
  Context context(model, {.cache_memory = 0, .cache_folder = folder});
  const Request asked = request(200, 5);
  cached(context, asked);
  EXPECT_EQ(cached(context, asked), 199);
}

TEST_P(Cache, DropsADamagedFile) {
  const Request asked = request(150, 1);
  const auto flip = [](const fs::path& path, int64_t offset) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const auto byte = static_cast<char>(file.seekg(offset).get() ^ 4);
    file.seekp(offset).put(byte);
  };
  // In the magic number, version, checksum, parent, parts, count, tokens and pages; then cut short.
  for (const int64_t offset : {0, 12, 20, 50, 80, 84, 90, 2000, -1}) {
    cached_after_restart(asked);
    for (const fs::path& path : files()) offset < 0 ? fs::resize_file(path, 1000) : flip(path, offset);
    EXPECT_EQ(cached_after_restart(asked), 0) << offset;
    EXPECT_EQ(cached_after_restart(asked), 149) << offset;
    fs::remove_all(folder);
  }
}

TEST_P(Cache, KeepsItsFolderWithinItsBoundAndOthersFilesAlone) {
  fs::create_directories(folder / "notes");
  std::ofstream(folder / "notes" / "mine.state") << "text";
  const ContextOptions options{.cache_folder_bytes = 400'000};
  const Request first = request(130, 1);
  cached_after_restart(first, options);
  Request last = first;
  for (int i = 0; i < 12; ++i) cached_after_restart(last = request(130, 1), options);
  uintmax_t bytes = 0;
  for (const fs::path& path : files()) bytes += fs::file_size(path);
  EXPECT_LE(bytes, 400'004);
  EXPECT_TRUE(fs::exists(folder / "notes" / "mine.state"));
  EXPECT_EQ(cached_after_restart(last, options), 129);
  EXPECT_LT(cached_after_restart(first, options), 64);
}

TEST_P(Cache, NeverServesAnotherModelsState) {
  const Request asked = request(100, 5);
  cached_after_restart(asked);
  const auto cpu = model->shared_device();
  const auto changed = [&](const std::function<void(Definition&)>& change) {
    Definition definition = tiny_definition(GetParam());
    change(definition);
    return std::make_shared<Model>(std::move(definition), cpu);
  };
  // A row of the embedding that the trial run does not reach.
  const auto one_weight = [](Definition& definition) {
    for (Node& node : definition.network.graphs.at(Entry::decode).nodes) {
      if (!node.as<op::Embed>()) continue;
      Tensor& table = node.as<op::Embed>()->table.tensor;
      Floats values = table.floats();
      values[90 * table.width()] += 1;
      table = make_tensor(table.shape, values);
    }
  };
  const std::array others{std::make_shared<Model>(tiny_definition(GetParam()), cpu, Precision::f32),
                          std::make_shared<Model>(tiny_definition(GetParam()), std::make_shared<FakeDevice>()),
                          changed([](Definition& d) { set_cache_types(d, CacheType::usual, CacheType::q8_0); }),
                          changed(one_weight)};
  for (const auto& other : others) {
    EXPECT_EQ(Context(other, {.cache_folder = folder}).complete(asked)->cached_tokens(), 0);
  }
  EXPECT_EQ(cached_after_restart(asked), 99);
  EXPECT_THAT([&] { Context(model, {.cache_folder = files()[0]}); }, fails_with("cannot keep the cache"));
}

}  // namespace
}  // namespace inferrel
