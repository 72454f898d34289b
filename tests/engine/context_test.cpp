#include <atomic>
#include <cstdlib>
#include <set>
#include <thread>
#include <utility>

#include "engine/fixture.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace inferrel {
namespace {

INSTANTIATE_TEST_SUITE_P(, Engine,
                         ::testing::Values(Family::dense, Family::window, Family::experts, Family::hybrid,
                                           Family::encoder_decoder),
                         family_name);

/// Else every equality below could hold by accident.
TEST_P(Engine, HasAModelThatRemembers) {
  Context context(model);
  Request asked = request(70, 0);
  const auto first = run(context, asked);
  Token& early = model->has_encoder() ? asked.source[0] : asked.prompt[10];
  early = (early + 1) % kPoisonToken;
  EXPECT_NE(run(context, asked)->logits.at(69), first->logits.at(69));
}

TEST_P(Engine, GivesTheSameBitsAfterAnyChunkingOnAnyThreads) {
  Request asked = request(200, 20);
  const std::shared_ptr<Model> threaded = tiny_model(GetParam(), {.threads = 2});
  for (const int64_t batch : {1, 7, 64, 65, 512}) {
    for (const int64_t first_logits : {0, 199}) {
      asked.first_logits = first_logits;
      Context context(batch % 2 ? model : threaded, {.batch = batch});
      const auto trace = run(context, asked);
      EXPECT_EQ(std::ssize(trace->logits), 219 - first_logits);
      expect_as_alone(asked, *trace);
    }
  }
}

TEST_P(Engine, GeneratesAsIfItsTokensWereThePrompt) {
  Context context(model);
  Request asked = request(30, 120);
  const auto generated = run(context, asked);
  for (const Token token : generated->tokens()) asked.prompt.push_back(token);
  asked.prompt.pop_back();
  asked.max_tokens = 0;
  asked.use_cache = false;
  EXPECT_TRUE(run(context, asked)->logits == generated->logits);
}

TEST_P(Engine, RepeatsItselfColdCachedAndInCompany) {
  for (const float temperature : {0.0F, 0.9F}) {
    Context context(model, {.batch = 48});
    Request asked = request(70, 25);
    asked.sampling.temperature = temperature;
    expect_as_alone(asked, *run(context, asked));
    const auto again = run(context, asked);
    expect_as_alone(asked, *again);
    EXPECT_EQ(again->sequence->cached_tokens(), model->has_encoder() ? 0 : 69);

    std::vector<std::pair<Request, std::shared_ptr<Trace>>> company;
    for (int i = 0; i < 8; ++i) {
      const Request other = i == 4 ? asked : request(random.between(1, 90), random.between(1, 30));
      company.emplace_back(other, submit(context, other));
      context.step();
    }
    drain(context);
    for (const auto& [other, trace] : company) expect_as_alone(other, *trace);
  }
}

TEST_P(Engine, ContinuesAConversationFromTheCache) {
  Context context(model, {.draft_length = 0});
  Request asked = request(150, 10);
  for (const Token token : run(context, asked)->tokens()) asked.prompt.push_back(token);
  run(context, request(5, 5));
  for (const Token token : text(20)) asked.prompt.push_back(token);
  asked.first_logits = 179;
  const auto next = run(context, asked);
  EXPECT_EQ(next->sequence->cached_tokens(), model->has_encoder() ? 0 : 159);
  expect_as_alone(asked, *next);

  asked.prompt[140] = (asked.prompt[140] + 1) % kPoisonToken;
  expect_as_alone(asked, *run(context, asked));
  asked.use_cache = false;
  EXPECT_EQ(run(context, asked)->sequence->cached_tokens(), 0);
}

TEST_P(Engine, ComesToTheSameTokensAfterBeingPushedOut) {
  ContextOptions options = tight(256, 32);
  options.draft_length = 0;
  Context context(model, options);
  std::array asked{request(10, 240), request(10, 240)};
  for (Request& each : asked) each.source.resize(std::min<size_t>(each.source.size(), 5));
  const std::array traces{submit(context, asked[0]), submit(context, asked[1])};
  while (traces[0]->finishes == 0) context.step();
  // The younger one started alongside, and then had to give way.
  EXPECT_GT(traces[1]->tokens().size(), 10);
  EXPECT_LT(traces[1]->tokens().size(), 230);
  drain(context);
  for (const int i : {0, 1}) expect_as_alone(asked[i], *traces[i]);
}

TEST_P(Engine, ServesEveryoneUnderTightMemory) {
  for (const int64_t batch : {3, 40, 300}) {
    ContextOptions options = tight(256, batch);
    options.memory += options.memory * (batch % 3) / 2;
    Context context(model, options);
    const Tokens common = text(200);
    std::vector<std::pair<Request, std::shared_ptr<Trace>>> all;
    std::set<size_t> cancelled;
    while (all.size() < 40) {
      const int64_t prompt = random.between(1, 200);
      Request asked = request(prompt, random.between(0, std::min<int64_t>(90, 256 - prompt)));
      std::copy_n(common.begin(), random.between(0, prompt), asked.prompt.begin());
      if (random.between(0, 3) == 0) asked.first_logits = random.between(0, prompt);
      all.emplace_back(asked, submit(context, asked));
      for (int64_t steps = random.between(0, 40); steps > 0; --steps) context.step();
      if (random.between(0, 5) == 0) {
        all[*cancelled.insert(random.between(0, std::ssize(all) - 1)).first].second->sequence->cancel();
      }
    }
    drain(context);
    for (size_t i = 0; i < all.size(); ++i) {
      EXPECT_EQ(all[i].second->finishes, 1);
      if (!cancelled.contains(i)) expect_as_alone(all[i].first, *all[i].second);
    }
  }
}

TEST_P(Engine, ServesALongPromptWhileShortOnesKeepComing) {
  Context context(model, tight(512, 16));
  const auto earlier = submit(context, request(3, 20));
  const auto large = submit(context, request(500, 5));
  std::vector<std::shared_ptr<Trace>> later;
  while (large->finishes == 0 && later.size() < 100) {
    later.push_back(submit(context, request(3, 20)));
    context.step();
  }
  EXPECT_EQ(large->tokens().size(), 5);
}

TEST_P(Engine, KeepsGeneratingDuringALongPrompt) {
  Context context(model, {.batch = 16});
  const auto talking = submit(context, request(3, 100));
  const auto reading = submit(context, request(300, 1));
  for (size_t steps = 1; reading->finishes == 0; ++steps) {
    context.step();
    ASSERT_EQ(talking->tokens().size(), steps);
  }
}

TEST_P(Engine, ReadsALongPromptInSmallChunksWhileOthersGenerate) {
  Context context(model, {.batch = 512, .draft_length = 0});
  const auto talking = submit(context, request(3, 100));
  context.step();
  const auto reading = submit(context, request(2000, 1));
  context.step();
  const auto brief = submit(context, request(5, 1));
  context.step();
  EXPECT_EQ(brief->finishes, 1);
  while (reading->finishes == 0) context.step();
  EXPECT_GT(talking->tokens().size(), 2000 / 128);
}

TEST_P(Engine, ScoresThePromptAndTheAnswer) {
  Context context(model, {.batch = 16});
  Request asked = request(70, 30);
  context.complete(asked);
  std::map<int64_t, Floats> logits;
  asked.first_logits = 0;
  asked.on_logits = [&](int64_t position, std::span<const float> row) { logits[position] = {row.begin(), row.end()}; };
  Tokens tokens = asked.prompt;
  for (const auto sequence = context.complete(asked); const Token token : sequence->generated())
    tokens.push_back(token);
  asked.on_logits = nullptr;
  asked.top_logprobs = 3;
  for (const bool echo : {false, true}) {
    int64_t next = echo ? 1 : 70;
    asked.prompt_logprobs = echo;
    asked.on_logprobs = [&](int64_t position, const TokenLogprobs& scores) {
      ASSERT_EQ(position, next++);
      Floats row = logits.at(position - 1);
      double sum = 0;
      for (const double logit : row) sum += std::exp(logit);
      EXPECT_EQ(scores.token, tokens[position]);
      EXPECT_NEAR(scores.logprob, row[scores.token] - std::log(sum), 1e-5);
      ASSERT_EQ(scores.top.size(), 3);
      for (const auto& [token, logprob] : scores.top) {
        EXPECT_EQ(token, std::ranges::max_element(row) - row.begin());
        EXPECT_NEAR(logprob, std::exchange(row[token], -INFINITY) - std::log(sum), 1e-5);
      }
    };
    context.complete(asked);
    EXPECT_EQ(next, 100);
  }
}

TEST_P(Engine, ResumesACancelledPrompt) {
  Context context(model, {.batch = 50});
  const Request asked = request(400, 5);
  const auto cancelled = submit(context, asked);
  for (int i = 0; i < 3; ++i) context.step();
  cancelled->sequence->cancel();
  EXPECT_FALSE(context.step());
  EXPECT_EQ(cancelled->sequence->finish(), Finish::stopped);
  EXPECT_EQ(cancelled->finishes, 1);
  const auto retry = run(context, asked);
  EXPECT_EQ(retry->sequence->cached_tokens(), model->has_encoder() ? 0 : 150);
  expect_as_alone(asked, *retry);
}

TEST_P(Engine, SparesTheOthersWhenOneFails) {
  Context context(model);
  const Request sound = request(80, 20);
  Request poisoned = sound;
  poisoned.prompt.back() = kPoisonToken;
  Request refusing = request(9, 20);
  refusing.on_token = [](Token) -> bool { fail("no room on the disk"); };
  Request throwing = request(9, 20);
  throwing.on_token = [](Token) -> bool { throw std::out_of_range("not ours"); };

  const std::array failing{submit(context, poisoned), submit(context, refusing), submit(context, throwing)};
  expect_as_alone(sound, *run(context, sound));
  EXPECT_THAT([&] { failing[0]->sequence->check(); }, fails_with("not finite"));
  EXPECT_THAT([&] { failing[1]->sequence->check(); }, fails_with("no room on the disk"));
  EXPECT_THROW(failing[2]->sequence->check(), std::out_of_range);
  for (const auto& trace : failing) EXPECT_EQ(trace->finishes, 1);
  // On the pages that the NaN was left in.
  const Request next = request(70, 20);
  expect_as_alone(next, *run(context, next));
}

TEST_P(Engine, SharesAModelBetweenContextsOnTwoThreads) {
  const std::shared_ptr<Model> shared = tiny_model(GetParam(), {.threads = 2});
  const std::array asked{request(600, 40), request(500, 60)};
  std::array<std::shared_ptr<Trace>, 2> traces;
  const auto work = [&](int i) {
    Context context(shared, {.batch = 128});
    traces[i] = run(context, asked[i]);
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  for (const int i : {0, 1}) expect_as_alone(asked[i], *traces[i]);
}

TEST_P(Engine, ReadsEachWeightOnce) {
  Definition definition = tiny_definition(GetParam());
  std::map<std::string, int> opened;
  const auto watch = [&](Matrix& matrix) {
    matrix.tensor.open = [&count = opened[matrix.name], open = matrix.tensor.open] {
      ++count;
      return open();
    };
  };
  for (auto& [entry, graph] : definition.network.graphs) {
    for (Node& node : graph.nodes) {
      if (auto* lookup = node.as<op::Embed>()) watch(lookup->table);
      if (auto* linear = node.as<op::Linear>()) watch(linear->parts[0].matrix);
    }
  }
  const auto watched = std::make_shared<Model>(std::move(definition), open_device({.threads = 1}));
  const int64_t free_memory = watched->device().free_memory();
  for (int i = 0; i < 2; ++i) Context(watched).complete(request(20, 3));
  for (const auto& [name, count] : opened) EXPECT_EQ(count, 1) << name;
  EXPECT_EQ(watched->device().free_memory(), free_memory);
}

TEST_P(Engine, AllocatesNothingBetweenPageBoundaries) {
  Context context(tiny_model(GetParam(), {.threads = 2}), {.draft_length = 0});
  Request asked = request(5, 300);
  asked.sampling.repeat_penalty = 1.1F;
  asked.sampling.penalty_window = -1;
  asked.use_cache = false;
  context.submit(asked);
  context.step();
  for (int64_t position = 5; position < 290; ++position) {
    const int64_t before = allocations;
    context.step();
    const int64_t made = allocations - before;
    // Pages are taken at a boundary, and go back when a window of 40 leaves one.
    const bool at_boundary = position % kPageTokens == 0 || (position - 38) % kPageTokens == 0;
    ASSERT_TRUE(made == 0 || at_boundary) << made << " allocations at position " << position;
  }
}

TEST(ShortRopeTable, ServesNoLongerContext) {
  Definition definition = tiny_definition(Family::dense);
  definition.short_context = 128;
  const auto model = std::make_shared<Model>(std::move(definition), open_device({.threads = 1}));
  EXPECT_EQ(Context(model, {}).length(), 128);
  EXPECT_THAT([&] { Context(model, {.length = 129}); }, fails_with("128", "129"));
}

TEST_P(Engine, NeverCutsAPrompt) {
  Context context(model, {.length = 512});
  EXPECT_THAT([&] { context.submit(request(900, 1)); }, fails_with("900", "512"));
  Request asked = request(500, 1000);
  const auto trace = run(context, asked);
  asked.max_tokens = 12;
  expect_as_alone(asked, *trace);
  EXPECT_EQ(context.complete(request(512, 1))->finish(), Finish::length);
}

TEST_P(Engine, RefusesWhatItCannotServe) {
  Context context(model);
  const auto refusal = [&](const std::function<void(Request&)>& change) {
    Request asked = request(3, 1);
    change(asked);
    return [&context, asked] { context.submit(asked); };
  };
  EXPECT_THAT(refusal([](Request& r) { r.prompt.clear(); }), fails_with("empty"));
  EXPECT_THAT(refusal([](Request& r) { r.prompt[1] = kTinyVocabulary; }), fails_with("token 97"));
  EXPECT_THAT(refusal([](Request& r) { r.prompt[1] = -1; }), fails_with("token -1"));
  EXPECT_THAT(refusal([](Request& r) { r.max_tokens = -1; }), fails_with("negative"));
  EXPECT_THAT(refusal([](Request& r) { r.sampling.top_p = 2; }), fails_with("top-p"));
  EXPECT_THAT(refusal([](Request& r) { r.source.resize(r.source.empty() ? 1 : 0); }),
              fails_with(model->has_encoder() ? "empty" : "no encoder"));
  EXPECT_FALSE(context.step());
  EXPECT_THAT([&] { Context(model, {.batch = 0}); }, fails_with("batch of 0"));
}

TEST_P(Engine, StopsAtAnEndTokenOrWhenTold) {
  Context context(model);
  Request asked = request(10, 30);
  const Tokens all = run(context, asked)->tokens();
  const auto end = std::ranges::find(all, all[20]);
  Tokens shown;
  asked.end_tokens = {*end};
  asked.on_token = [&](Token token) {
    shown.push_back(token);
    return true;
  };
  EXPECT_EQ(context.complete(asked)->finish(), Finish::end_token);
  EXPECT_EQ(shown, Tokens(all.begin(), end));

  asked.end_tokens.clear();
  asked.on_token = [](Token) { return false; };
  const std::shared_ptr<Sequence> stopped = context.complete(asked);
  EXPECT_EQ(stopped->finish(), Finish::stopped);
  EXPECT_EQ(stopped->generated().size(), 1);
}

TEST_P(Engine, LetsASequenceOutliveItsContext) {
  std::shared_ptr<Sequence> sequence;
  {
    Context context(model);
    sequence = context.submit(request(5, 30));
    context.step();
  }
  EXPECT_EQ(sequence->finish(), Finish::stopped);
  EXPECT_EQ(sequence->generated().size(), 1);
}

TEST_P(Engine, FitsItsLengthToTheMemory) {
  const int64_t memory = tight(256, 512).memory;
  EXPECT_EQ(Context(model).length(), kTinyContext);
  EXPECT_EQ(Context(model, {.memory = memory}).length(), 256);
  EXPECT_THAT([&] { Context(model, {.length = 257, .memory = memory}); }, fails_with("257 tokens", "needs", "is free"));
}

TEST_P(Engine, StaysWithinASmallDevice) {
  Context context(tiny_model(GetParam(), {.threads = 1, .memory = 1 << 20}), {.length = 128, .batch = 16});
  std::vector<std::shared_ptr<Sequence>> sequences(150);
  for (auto& sequence : sequences) sequence = context.submit(request(random.between(1, 5), random.between(1, 100)));
  drain(context);
  for (const auto& sequence : sequences) ASSERT_NO_THROW(sequence->check());
}

TEST(WindowedEngine, RunsItsWholeContextInAFewPages) {
  const std::shared_ptr<Model> model = tiny_model(Family::window);
  const int64_t page = model->program().page_bytes(model->network().states[0]);
  Context context(model, {.batch = 16, .memory = 4 * page});
  EXPECT_EQ(context.length(), kTinyContext);
  const Request asked{.prompt = Tokens(3000, 7), .sampling = {.logit_bias = {{kPoisonToken, -INFINITY}}}};
  EXPECT_EQ(context.complete(asked)->generated().size(), kTinyContext - 3000);
}

}  // namespace
}  // namespace inferrel
