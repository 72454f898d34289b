#include <numeric>

#include "engine/fixture.h"
#include "engine/speculator.h"

namespace inferrel {
namespace {

TEST_P(Engine, GuessesFromAnEarlierAnswerWithoutChangingAToken) {
  Usage usage;
  for (const float temperature : {0.0F, 0.9F}) {
    Context context(model);
    Request asked = request(40, 150);
    asked.sampling.temperature = temperature;
    asked.sampling.top_k = 3;
    // The later answers are like the first for a while, so guesses are both right and wrong.
    for (const float penalty : {1.0F, 1.0F, 1.02F, 1.1F}) {
      asked.sampling.repeat_penalty = penalty;
      const auto trace = run(context, asked);
      expect_as_alone(asked, *trace);
      usage += trace->sequence->usage();
    }
  }
  EXPECT_GT(usage.accepted_tokens, 0);
  EXPECT_GT(usage.drafted_tokens, usage.accepted_tokens);
  EXPECT_EQ(Context(model, {.draft_length = 0}).complete(request(5, 200))->usage().drafted_tokens, 0);
}

TEST_P(Engine, GuessesWithADraftModelWithoutChangingAToken) {
  if (model->has_encoder()) {
    EXPECT_THAT([&] { Context(model, {.draft_model = model}); }, fails_with("encoder-decoder"));
    return;
  }
  for (const Family family : {GetParam(), GetParam() == Family::hybrid ? Family::dense : Family::hybrid}) {
    Context context(model, {.batch = 64, .draft_model = tiny_model(family)});
    const std::array asked{request(30, 60), request(300, 60), request(5, 90)};
    std::vector<std::shared_ptr<Trace>> traces{run(context, asked[0]), submit(context, asked[1]),
                                               run(context, asked[2])};
    for (size_t i = 0; i < asked.size(); ++i) expect_as_alone(asked[i], *traces[i]);
    EXPECT_GT(traces[0]->sequence->usage().drafted_tokens, 0);
    if (family == GetParam()) {
      EXPECT_GT(traces[0]->sequence->usage().accepted_tokens, 0);
    }
  }
}

/// Spells out a text, whatever the model says.
struct Dictation : Constraint {
  explicit Dictation(Tokens all) : tokens(std::move(all)) {}
  bool allows(Token token, std::span<float> /*logits*/) override { return token == tokens.at(next); }
  void accept(Token token) override { EXPECT_EQ(token, tokens.at(next++)); }

  Tokens tokens;
  size_t next = 0;
};

TEST_P(Engine, KeepsToAConstraintThroughGuessesAndRestarts) {
  Context context(model, tight(256, 32));
  std::vector<std::pair<std::shared_ptr<Dictation>, std::shared_ptr<Sequence>>> all;
  for (int i = 0; i < 2; ++i) {
    Request asked = request(40, 200);
    asked.source.resize(std::min<size_t>(asked.source.size(), 5));
    Tokens answer;
    while (answer.size() < 200) answer.push_back(answer.size() % 47 == 0 ? 3 : asked.prompt[answer.size() % 40]);
    const auto dictation = std::make_shared<Dictation>(answer);
    asked.constraint = dictation;
    all.emplace_back(dictation, context.submit(asked));
  }
  drain(context);
  for (const auto& [dictation, sequence] : all) {
    EXPECT_THAT(sequence->generated(), testing::ElementsAreArray(dictation->tokens));
    EXPECT_EQ(dictation->next, 200);
  }
  EXPECT_GT(all[0].second->usage().accepted_tokens + all[1].second->usage().accepted_tokens, 0);
}

TEST(Speculation, SurvivesAGuessThatGivesNan) {
  Context context(tiny_model(Family::dense));
  Tokens answer(40);
  std::iota(answer.begin(), answer.end(), 1);
  for (const Token last : {kPoisonToken, Token{50}}) {
    answer[39] = last;
    const auto sequence = context.complete(
        {.prompt = {7}, .max_tokens = std::ssize(answer), .constraint = std::make_shared<Dictation>(answer)});
    EXPECT_THAT(sequence->generated(), testing::ElementsAreArray(answer));
    answer.resize(60, 9);
  }
}

TEST(TextIndex, FindsTheLongestAndLatestMatch) {
  TextIndex index(64);
  for (const Token token : {1, 2, 3, 4, 9, 2, 3, 5, 8, 2, 3, 6}) index.append(token);
  const auto next = [&](const Tokens& text) {
    const TextIndex::Match match = index.find(text);
    return std::pair(match.length == 0 ? -1 : index.tokens()[match.next], match.length);
  };
  EXPECT_EQ(next({7, 1, 2, 3}), std::pair(4, int64_t{3}));
  EXPECT_EQ(next({7, 2, 3}), std::pair(6, int64_t{2}));
  EXPECT_EQ(next({7, 9}), std::pair(2, int64_t{1}));
  EXPECT_EQ(next({3, 6}), std::pair(-1, int64_t{0}));
}

/// How much faster `streams` sequences become on a device whose steps take time(rows), with noise. Each copies its
/// prompt with the chance `copying` for each token, and else jumps elsewhere in it.
double speedup(int streams, double copying, const std::function<double(double)>& time) {
  constexpr int64_t kLength = 1500;
  Random random;
  Speculator speculator({32, 1000, false}, nullptr);
  std::vector<Request> requests(streams);
  std::vector<Tokens> texts(streams);
  std::vector<Tokens> so_far(streams);
  std::vector<std::unique_ptr<Speculation>> sequences;
  std::vector<Speculation*> running;
  for (int i = 0; i < streams; ++i) {
    while (texts[i].size() < 500) texts[i].push_back(static_cast<Token>(random.between(0, 999)));
    requests[i].prompt = so_far[i] = texts[i];
    for (size_t from = 0; texts[i].size() < 500 + 2 * kLength; ++from) {
      if (static_cast<double>(random.between(0, 999)) >= 1000 * copying) from = random.between(0, 499);
      texts[i].push_back(texts[i][from % 500]);
    }
    running.push_back(sequences.emplace_back(std::make_unique<Speculation>(requests[i], so_far[i])).get());
    running.back()->room = 32;
  }
  double seconds = 0;
  int64_t tokens = 0;
  while (std::ranges::all_of(so_far, [](const Tokens& each) { return each.size() < 500 + kLength; })) {
    speculator.propose(running, streams, 512);
    int64_t rows = 0;
    for (int i = 0; i < streams; ++i) {
      Tokens& draft = running[i]->draft;
      rows += 1 + std::ssize(draft);
      const auto next = texts[i].begin() + std::ssize(so_far[i]);
      const int64_t right = std::mismatch(draft.begin(), draft.end(), next).first - draft.begin();
      so_far[i].insert(so_far[i].end(), next, next + right + 1);
      tokens += right + 1;
      draft.clear();
    }
    seconds += time(static_cast<double>(rows));
    speculator.observe_step(streams, rows,
                            time(static_cast<double>(rows)) * static_cast<double>(random.between(90, 110)));
  }
  return static_cast<double>(tokens) / streams * time(streams) / seconds;
}

TEST(Speculator, GainsWhereItCanAndLosesLittleElsewhere) {
  const auto no_room = [](double rows) { return rows; };
  const auto cpu = [](double rows) { return std::hypot(1, rows / 7); };
  const auto gpu = [](double rows) { return 1 + rows / 100; };
  for (const int streams : {1, 16}) {
    for (const double copying : {0.0, 0.3, 0.7, 0.97}) {
      EXPECT_GT(speedup(streams, copying, no_room), 0.98) << streams << " streams, " << copying;
      EXPECT_GT(speedup(streams, copying, cpu), 0.98) << streams << " streams, " << copying;
    }
  }
  EXPECT_GT(speedup(1, 0.97, cpu), 3.5);
  EXPECT_GT(speedup(1, 0.97, gpu), 8);
}

}  // namespace
}  // namespace inferrel
