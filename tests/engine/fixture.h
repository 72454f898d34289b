#pragma once

#include "engine/tiny_model.h"
#include "support/errors.h"
#include "support/random.h"

namespace inferrel {

using Tokens = std::vector<Token>;

/// What a request saw.
struct Trace {
  std::map<int64_t, size_t> logits;  ///< A hash of the bits at each position.
  std::shared_ptr<Sequence> sequence;
  int finishes = 0;

  Tokens tokens() const { return {sequence->generated().begin(), sequence->generated().end()}; }
};

inline std::shared_ptr<Trace> submit(Context& context, Request request) {
  const auto trace = std::make_shared<Trace>();
  request.on_logits = [&seen = trace->logits](int64_t position, std::span<const float> logits) {
    const std::string_view bits(reinterpret_cast<const char*>(logits.data()), logits.size_bytes());
    EXPECT_TRUE(seen.emplace(position, std::hash<std::string_view>()(bits)).second) << position << " came twice";
  };
  request.on_finish = [&finishes = trace->finishes] { ++finishes; };
  trace->sequence = context.submit(std::move(request));
  return trace;
}

inline void drain(Context& context) {
  for (int steps = 0; context.step(); ++steps) ASSERT_LT(steps, 20000) << "the context makes no progress";
}

inline std::shared_ptr<Trace> run(Context& context, Request request) {
  std::shared_ptr<Trace> trace = submit(context, std::move(request));
  drain(context);
  return trace;
}

inline std::string family_name(const ::testing::TestParamInfo<Family>& test) {
  return std::array{"dense", "window", "experts", "hybrid", "encoder_decoder"}[static_cast<size_t>(test.param)];
}

class Engine : public ::testing::TestWithParam<Family> {
 protected:
  Tokens text(int64_t count) {
    Tokens tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random.between(0, kPoisonToken - 1));
    return tokens;
  }

  /// It asks for logits from the prompt's last token on, and so can use the cache.
  Request request(int64_t prompt, int64_t max_tokens) {
    return {.prompt = text(prompt),
            .source = text(model->has_encoder() ? random.between(1, 100) : 0),
            .max_tokens = max_tokens,
            .sampling = {.logit_bias = {{kPoisonToken, -INFINITY}}, .temperature = 0.9F, .seed = 11},
            .first_logits = prompt - 1};
  }

  /// Holds a finished request to a run of its own in a new context, without speculation.
  void expect_as_alone(const Request& asked, const Trace& trace) const {
    Context context(model, {.draft_length = 0});
    const std::shared_ptr<Trace> alone = run(context, asked);
    EXPECT_EQ(std::ssize(alone->tokens()), asked.max_tokens);
    EXPECT_EQ(trace.tokens(), alone->tokens());
    EXPECT_TRUE(trace.logits == alone->logits) << "the logits differ";
    EXPECT_EQ(trace.sequence->finish(), Finish::length);
    EXPECT_EQ(trace.finishes, 1);
  }

  /// Options with the memory for one sequence of `length` tokens and no more.
  ContextOptions tight(int64_t length, int64_t batch) const {
    return {length, batch, StateLayout(model->network().states, model->program()).peak_bytes(length, batch, length)};
  }

  std::shared_ptr<Model> model = tiny_model(GetParam());
  Random random;
};

}  // namespace inferrel
