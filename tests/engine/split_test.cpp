// A model split over several devices is held to the same model on one.

#include "base/out_of_memory.h"
#include "engine/fake_device.h"
#include "engine/fixture.h"
#include "engine/split/local_ring.h"

namespace inferrel {
namespace {

using Devices = std::vector<std::shared_ptr<Device>>;

class Split : public Engine {
 protected:
  static std::shared_ptr<Model> model_on(Devices devices) {
    return std::make_shared<Model>(tiny_definition(GetParam()), split::join_devices(std::move(devices)));
  }

  static std::shared_ptr<Model> model_on_cpus(int count) {
    Devices devices(count);
    for (auto& device : devices) device = open_device({.threads = 1, .memory = 1 << 30});
    return model_on(std::move(devices));
  }

  /// Requests arrive between steps and start alike, and some are cancelled.
  void expect_a_crowd_as_alone(Context& context) {
    const Tokens start = text(100);
    std::vector<std::pair<Request, std::shared_ptr<Trace>>> all;
    for (int index = 0; index < 12; ++index) {
      Request asked = request(random.between(1, 200), random.between(1, 70));
      std::copy_n(start.begin(), std::min<int64_t>(random.between(0, 100), asked.first_logits), asked.prompt.begin());
      // Greedy answers loop, which the speculator then guesses.
      if (index % 2 == 0) asked.sampling.temperature = 0;
      const auto doomed = submit(context, asked);
      for (int64_t step = random.between(0, 4); step > 0; --step) context.step();
      doomed->sequence->cancel();
      const Tokens before = doomed->tokens();
      all.emplace_back(asked, submit(context, asked));
      for (int step = 0; doomed->finishes == 0 && step < 10; ++step) context.step();
      ASSERT_EQ(doomed->finishes, 1);
      EXPECT_EQ(doomed->tokens(), before);
    }
    drain(context);
    for (const auto& [asked, trace] : all) expect_as_alone(asked, *trace);
  }
};

INSTANTIATE_TEST_SUITE_P(, Split, ::testing::Values(Family::dense, Family::window, Family::experts, Family::hybrid),
                         family_name);

TEST_P(Split, GivesEveryRowOfALongPromptTheSameBits) {
  Request asked = request(700, 5);
  asked.first_logits = 0;
  for (const int devices : {2, 3, 4}) {
    Context context(model_on_cpus(devices));
    expect_as_alone(asked, *run(context, asked));
  }
}

TEST_P(Split, GivesTheSameBitsWithTheCacheAndSpeculation) {
  for (const int devices : {2, 3}) {
    Context context(model_on_cpus(devices));
    expect_a_crowd_as_alone(context);
    ContextStatus status;
    context.report(status);
    EXPECT_GT(status.total.cached_tokens, 0);
  }
}

TEST_P(Split, GivesTheSameBitsWhenSequencesMustGiveWay) {
  for (const int devices : {2, 3}) {
    ContextOptions options = tight(270, 48);
    options.memory *= 2;
    Context context(model_on_cpus(devices), options);
    expect_a_crowd_as_alone(context);
  }
}

TEST_P(Split, KeepsABatchOfStreamsInFlightForEachDevice) {
  const auto first = std::make_shared<FakeDevice>();
  Context context(model_on({first, open_device({.threads = 1})}), {.draft_length = 0});
  for (int stream = 0; stream < 6; ++stream) context.submit(request(1, 20));
  context.step();
  // The layers are given states, and the head is not.
  std::string events;
  first->after_run = [&](const Batch& batch) {
    events += str("{}{} ", batch.segments[0].state.empty() ? "head" : "layers", batch.segments.size());
  };
  for (int step = 0; step < 3; ++step) context.step();
  EXPECT_EQ(events, "layers3 layers3 head3 layers3 head3 layers3 head3 ");
  first->after_run = [](const Batch&) {};
}

TEST_P(Split, SamplesFromTheHeadsShortlist) {
  const auto first = std::make_shared<FakeDevice>();
  Context context(model_on({first, std::make_shared<FakeDevice>()}));
  Request asked = request(40, 30);
  asked.sampling.top_k = 5;
  Context whole(model);
  EXPECT_THAT(context.complete(asked)->generated(), testing::ElementsAreArray(run(whole, asked)->tokens()));
  EXPECT_GT(first->shortlists, 0);
}

TEST_P(Split, FailsOnlyTheRequestThatALaterDeviceCannotRun) {
  const auto second = std::make_shared<FakeDevice>();
  second->after_run = [](const Batch& batch) {
    if (batch.segments.back().position > 300) fail("too far");
  };
  Context context(model_on({open_device({.threads = 1}), second}));
  const Request sound = request(30, 60);
  const auto running = submit(context, sound);
  for (int i = 0; i < 3; ++i) context.step();
  const auto large = submit(context, request(400, 5));
  drain(context);
  EXPECT_THAT([&] { large->sequence->check(); }, fails_with("rank 1 (fake): too far"));
  expect_as_alone(sound, *running);
}

TEST_P(Split, GoesOnAfterALaterDeviceRefusedPages) {
  const auto second = std::make_shared<FakeDevice>();
  Context context(model_on({open_device({.threads = 1}), second}));
  const Request asked = request(30, 10);
  second->refuses_pages = true;
  EXPECT_THROW(context.complete(asked), OutOfMemory);
  second->refuses_pages = false;
  expect_as_alone(asked, *run(context, asked));
}

TEST_P(Split, GivesAllMemoryBackThoughBatchesAreInFlight) {
  const Devices devices{open_device({.threads = 1, .memory = 1 << 30}), open_device({.threads = 1, .memory = 1 << 30})};
  const std::shared_ptr<Device> ring = split::join_devices(devices);
  for (int load = 0; load < 2; ++load) {
    Context context(std::make_shared<Model>(tiny_definition(GetParam()), ring));
    for (int stream = 0; stream < 4; ++stream) context.submit(request(9, 50));
    for (int step = 0; step < 5; ++step) context.step();
    for (const auto& device : devices) EXPECT_LT(device->free_memory(), 1 << 30);
    EXPECT_THAT([&] { Model(tiny_definition(GetParam()), ring); }, fails_with("one model at a time"));
  }
  // A refusal comes back around the ring only after all that was sent before it.
  EXPECT_THAT([&] { Model(tiny_definition(Family::encoder_decoder), ring); }, fails_with("encoder-decoder"));
  for (const auto& device : devices) EXPECT_EQ(device->free_memory(), 1 << 30);
}

TEST_P(Split, HoldsMoreStateThanOneOfItsDevicesCould) {
  const auto small = [] { return open_device({.threads = 1, .memory = 1 << 20}); };
  const int64_t capacity = model_on({small(), small()})->device().free_memory();
  // Half of each is left to work in. Of the hybrid's two layers, each has all of a part.
  EXPECT_GT(capacity, GetParam() == Family::hybrid ? 400 << 10 : 900 << 10);
  EXPECT_LT(capacity, GetParam() == Family::hybrid ? 512 << 10 : 1024 << 10);
}

TEST_P(Split, NamesWhatItCannotDo) {
  EXPECT_THAT([&] { model_on_cpus(30); }, fails_with("parts at most, not 30"));
  EXPECT_THAT([&] { model_on({open_device({.threads = 1}), open_device({.threads = 1, .memory = 64})}); },
              fails_with("rank 1 (cpu"));
  EXPECT_THAT([&] { Context(model_on_cpus(2), {.cache_folder = "unused"}); }, fails_with("drop --cache-dir"));
}

}  // namespace
}  // namespace inferrel
