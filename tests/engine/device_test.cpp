// What the engine does with a device that gives shortlists, or fails.

#include "engine/fake_device.h"
#include "engine/fixture.h"

namespace inferrel {
namespace {

std::shared_ptr<Model> model_on(const std::shared_ptr<FakeDevice>& device, Family family) {
  return std::make_shared<Model>(tiny_definition(family), device);
}

TEST_P(Engine, SamplesTheSameTokensFromAShortlist) {
  const auto device = std::make_shared<FakeDevice>();
  Context context(model_on(device, GetParam()));
  std::vector<std::pair<Request, std::shared_ptr<Sequence>>> all;
  for (const int64_t top_k : {1, 2, 7, 40, 62}) {
    Request asked = request(20 + top_k, 50);
    asked.sampling.top_k = top_k;
    asked.sampling.top_p = top_k % 2 ? 1 : 0.9F;
    asked.sampling.min_p = 0;
    asked.sampling.temperature = top_k == 40 ? 0 : 3;
    asked.sampling.logit_bias[5] = -0.5F;
    all.emplace_back(asked, context.submit(asked));
  }
  int batches = 0;
  device->after_run = [&](const Batch& batch) { batches += batch.segments.back().outputs > 0 ? 1 : 0; };
  drain(context);
  EXPECT_GE(device->shortlists, batches);
  Context whole(model);
  for (const auto& [asked, sequence] : all)
    EXPECT_THAT(sequence->generated(), testing::ElementsAreArray(run(whole, asked)->tokens()));

  Request poisoned = request(9, 5);
  poisoned.prompt[3] = kPoisonToken;
  EXPECT_THAT([&] { context.complete(poisoned); }, fails_with("not finite"));
}

TEST_P(Engine, TakesWholeRowsIfAnySequenceNeedsThem) {
  const std::vector<std::function<void(Request&)>> needs{
      [](Request& r) { r.sampling.top_k = 0; }, [](Request& r) { r.sampling.top_k = 65; },
      [](Request& r) { r.sampling.repeat_penalty = 1.1F; }, [](Request& r) { r.sampling.logit_bias[3] = 1; },
      [](Request& r) { r.on_logprobs = [](int64_t, const TokenLogprobs&) {}; }};
  for (const auto& need : needs) {
    const auto device = std::make_shared<FakeDevice>();
    Context context(model_on(device, GetParam()), {.draft_length = 0});
    Request asked = request(5, 4);
    context.submit(asked);
    need(asked);
    context.complete(asked);
    EXPECT_EQ(device->shortlists, 0);
  }
}

TEST_P(Engine, FailsOnlyTheRequestThatTheDeviceCannotRun) {
  const auto device = std::make_shared<FakeDevice>();
  Context context(model_on(device, GetParam()));
  const Request sound = request(30, 40);
  const auto running = submit(context, sound);
  for (int i = 0; i < 3; ++i) context.step();
  device->after_run = [](const Batch& batch) {
    if (batch.tokens.size() > 110) fail("no memory for a batch");
  };
  const auto large = submit(context, request(400, 5));
  drain(context);
  EXPECT_THAT([&] { large->sequence->check(); }, fails_with("no memory for a batch"));
  expect_as_alone(sound, *running);
}

TEST_P(Engine, GoesOnAfterTheDeviceRefusedPages) {
  const auto device = std::make_shared<FakeDevice>();
  Context context(model_on(device, GetParam()));
  const Request asked = request(30, 10);
  device->refuses_pages = true;
  EXPECT_THAT([&] { context.complete(asked); }, fails_with("no memory"));
  device->refuses_pages = false;
  expect_as_alone(asked, *run(context, asked));
}

}  // namespace
}  // namespace inferrel
