#include "engine/service.h"

#include <future>

#include "engine/fixture.h"

namespace inferrel {
namespace {

using namespace std::chrono_literals;

TEST_P(Engine, ServesManyThreadsThatCancelAtRandom) {
  ContextOptions options = tight(256, 40);
  options.memory *= 2;
  options.parallel = 3;
  Service service(std::make_unique<Context>(model, options));
  const Tokens common = text(150);
  std::vector<Request> asked;
  while (asked.size() < 24) {
    Request& next = asked.emplace_back(request(random.between(1, 150), random.between(1, 40)));
    std::copy_n(common.begin(), random.between(0, std::ssize(next.prompt)), next.prompt.begin());
  }
  std::vector<std::shared_ptr<Sequence>> results(asked.size());
  std::vector<std::jthread> clients;
  clients.reserve(6);
  for (size_t client = 0; client < 6; ++client) {
    clients.emplace_back([&, client] {
      for (size_t index = client; index < asked.size(); index += 6) {
        results[index] = service.submit(asked[index]);
        EXPECT_LE(service.status().running.size(), 3);
        if (index % 5 == 0) results[index]->cancel();
        results[index]->wait();
      }
    });
  }
  clients.clear();
  Context alone(model);
  int64_t generated = 0;
  for (size_t index = 0; index < asked.size(); ++index) {
    Tokens expected = run(alone, asked[index])->tokens();
    if (index % 5 == 0) expected.resize(results[index]->generated().size());
    EXPECT_THAT(results[index]->generated(), testing::ElementsAreArray(expected));
    generated += std::ssize(expected);
  }
  const ContextStatus status = service.status();
  EXPECT_EQ(status.finished, 24);
  EXPECT_EQ(status.waiting, 0);
  EXPECT_EQ(status.total.generated_tokens, generated);
}

const Request kEndless{.prompt = {1, 2, 3}, .sampling = {.logit_bias = {{kPoisonToken, -INFINITY}}}};

TEST(Service, RefusesWhenItsQueueIsFull) {
  Service service(std::make_unique<Context>(tiny_model(Family::dense), ContextOptions{.parallel = 1}),
                  {.queue_limit = 1});
  std::promise<void> release;
  Request holding = kEndless;
  holding.on_token = [released = release.get_future().share()](Token) {
    released.wait();
    return false;
  };
  service.submit(holding);
  const auto queued = service.submit(holding);
  EXPECT_THROW(service.submit(holding), QueueFull);
  EXPECT_THROW(service.submit({.prompt = Tokens(kTinyContext + 1)}), PromptTooLong);
  release.set_value();
  queued->wait();
  EXPECT_NO_THROW(service.submit(holding)->wait());
}

TEST(Service, FinishesOrEndsEveryRequestWhenItShutsDown) {
  for (const std::chrono::milliseconds grace : {0ms, 60'000ms}) {
    Service service(std::make_unique<Context>(tiny_model(Family::dense)));
    int finishes = 0;
    Request asked = kEndless;
    asked.max_tokens = grace > 0ms ? 30 : kTinyContext;
    asked.on_token = [](Token) {
      std::this_thread::sleep_for(1ms);
      return true;
    };
    asked.on_finish = [&] { ++finishes; };
    const std::array sequences{service.submit(asked), service.submit(asked)};
    service.shutdown(grace);
    EXPECT_EQ(finishes, 2);
    for (const auto& sequence : sequences)
      EXPECT_EQ(sequence->finish(), grace > 0ms ? Finish::length : Finish::stopped);
    EXPECT_THROW(service.submit(asked), ServiceStopped);
  }
}

}  // namespace
}  // namespace inferrel
