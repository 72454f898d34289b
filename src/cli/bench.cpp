#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "cli/console.h"
#include "cli/open_context.h"
#include "cli/open_model.h"
#include "cli/ranks.h"
#include "cli/report.h"

namespace inferrel::cli {
namespace {

/// As in llama-bench, a test evaluates a prompt or generates, never both, after `depth` tokens that are not timed.
struct Test {
  int64_t prompt;
  int64_t generation;
  int64_t depth;
  int64_t streams = 1;

  int64_t tokens() const { return prompt + generation; }
  int64_t context() const { return depth + tokens() + (generation > 0 ? 1 : 0); }
};

std::vector<Test> list_tests(const BenchArguments& arguments) {
  std::vector<Test> tests;
  for (const int64_t depth : arguments.depths) {
    for (const int64_t prompt : arguments.prompts) tests.push_back({prompt, 0, depth});
    for (const int64_t generation : arguments.generations) {
      for (const int64_t streams : arguments.streams) tests.push_back({0, generation, depth, streams});
    }
  }
  std::erase_if(tests, [](const Test& test) { return test.tokens() == 0; });
  if (tests.empty()) fail("there is nothing to measure; give -p or -n a length above 0");
  return tests;
}

/// Fresh random tokens each time, so that the cache holds each stream's depth and nothing more.
double seconds_for(Context& context, const Test& test, std::mt19937& random) {
  const Model& model = context.model();
  if (model.has_encoder() && test.depth > 0) fail("an encoder-decoder has no depth to measure at; drop -d");
  std::uniform_int_distribution<Token> any(0, static_cast<Token>(model.network().vocabulary - 1));
  std::vector<std::shared_ptr<Sequence>> sequences;
  for (int64_t stream = 0; stream < test.streams; ++stream) {
    Request request{.prompt = std::vector<Token>(test.depth + std::max<int64_t>(test.prompt, 1))};
    std::ranges::generate(request.prompt, [&] { return any(random); });
    request.max_tokens = std::max<int64_t>(test.generation, 1);
    request.sampling.temperature = 0;
    request.use_cache = test.depth > 0;
    if (model.has_encoder()) request.source = std::exchange(request.prompt, {model.decoder_start()});
    if (test.depth > 0) {
      context.complete({.prompt = {request.prompt.begin(), request.prompt.begin() + test.depth}, .max_tokens = 0});
    }
    sequences.push_back(context.prepare(std::move(request)));
  }

  const auto start = std::chrono::steady_clock::now();
  for (const auto& sequence : sequences) context.start(sequence);
  while (context.step()) continue;
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  for (const auto& sequence : sequences) {
    sequence->check();
    if (sequence->cached_tokens() < test.depth) fail("memory is too short to hold every stream's depth; ask for less");
  }
  return time.count();
}

std::pair<double, double> mean_and_deviation(const std::vector<double>& samples) {
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {mean, std::sqrt(squares / std::max(count - 1, 1.0))};
}

Record measure(const std::shared_ptr<const Model>& model, const Test& test, const CommonArguments& common,
               const BenchArguments& arguments) {
  // One place more than is evaluated, for the last token sampled.
  // Speculation is off: random tokens lead a model into loops, which it would guess.
  Context context(model, {.length = test.context(),
                          .batch = arguments.batch,
                          .parallel = test.streams,
                          .cache_memory = INT64_MAX,
                          .draft_length = 0});
  std::mt19937 random(std::random_device{}());
  seconds_for(context, {test.prompt, std::min<int64_t>(test.generation, 1), 0, test.streams}, random);  // warms up
  std::vector<double> nanoseconds;
  std::vector<double> rates;
  for (int repetition = 0; repetition < arguments.repetitions; ++repetition) {
    const double seconds = seconds_for(context, test, random);
    nanoseconds.push_back(seconds * 1e9);
    rates.push_back(static_cast<double>(test.tokens() * test.streams) / seconds);
  }
  const auto [rate, rate_deviation] = mean_and_deviation(rates);
  const auto [time, time_deviation] = mean_and_deviation(nanoseconds);
  const Device& device = model->device();
  if (arguments.format == "md") {
    return {
        {"model", common.model},
        {"device", device.name()},
        {"threads", int64_t{device.threads()}},
        {"test", str("{}{}{}{}", test.prompt ? "pp" : "tg", test.tokens(),
                     test.streams > 1 ? str(" x {}", test.streams) : "", test.depth ? str(" @ d{}", test.depth) : "")},
        {"t/s", str("{:.2f} +/- {:.2f}", rate, rate_deviation)}};
  }
  return {{"cpu_info", device.description()},
          {"devices", device.name()},
          {"model_filename", common.model},
          {"model_type", model->definition().architecture},
          {"n_batch", context.batch()},
          {"n_threads", int64_t{device.threads()}},
          {"n_prompt", test.prompt},
          {"n_gen", test.generation},
          {"n_depth", test.depth},
          {"n_streams", test.streams},
          {"type_k", arguments.key_type},
          {"type_v", arguments.value_type},
          {"avg_ns", static_cast<int64_t>(time)},
          {"stddev_ns", static_cast<int64_t>(time_deviation)},
          {"avg_ts", rate},
          {"stddev_ts", rate_deviation},
          {"samples_ns", Metadata::Integers(nanoseconds.begin(), nanoseconds.end())},
          {"samples_ts", rates}};
}

}  // namespace

void bench(const CommonArguments& common, const BenchArguments& arguments) {
  const std::vector<Test> tests = list_tests(arguments);
  const Definition definition = open_generator(common, {.length = std::ranges::max(tests, {}, &Test::context).context(),
                                                        .key_type = arguments.key_type,
                                                        .value_type = arguments.value_type});
  if (has_ranks() && arguments.threads.size() > 1) fail("ranks keep their threads; give -t one count");
  std::vector<Record> records;
  CommonArguments setting = common;
  for (const int threads : arguments.threads.empty() ? std::vector{common.threads} : arguments.threads) {
    setting.threads = threads;
    if (is_follower()) return follow(setting, definition);
    const std::shared_ptr<const Model> model = load_model(setting, definition);
    for (const Test& test : tests) {
      records.push_back(measure(model, test, common, arguments));
      if (arguments.format == "jsonl") print(to_json(records.back()) + "\n");
    }
  }
  if (arguments.format == "md") print(to_markdown(records));
  if (arguments.format == "csv") print(to_csv(records));
  if (arguments.format == "json") print(to_json(records) + "\n");
}

}  // namespace inferrel::cli
