#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

#include "cli/console.h"
#include "cli/limits.h"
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
  std::string name() const {
    return str("{}{}{}{}", prompt ? "pp" : "tg", tokens(), streams > 1 ? str(" x {}", streams) : "",
               depth ? str(" @ d{}", depth) : "");
  }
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

using Tokens = std::vector<Token>;

/// Each stream's depth, followed by fresh random tokens, so that the cache holds that depth and nothing more.
std::vector<std::shared_ptr<Sequence>> prepare(Context& context, const Test& test, std::vector<Tokens>& depths,
                                               std::mt19937& random) {
  const Model& model = context.model();
  if (model.has_encoder() && test.depth > 0) fail("an encoder-decoder has no depth to measure at; drop -d");
  std::uniform_int_distribution<Token> any(0, static_cast<Token>(model.network().vocabulary - 1));
  const auto lengthen = [&](Tokens& tokens, int64_t length) {
    while (std::ssize(tokens) < length) tokens.push_back(any(random));
  };
  depths.resize(test.streams);
  std::vector<std::shared_ptr<Sequence>> sequences;
  for (Tokens& depth : depths) {
    lengthen(depth, test.depth);
    if (test.depth > 0) context.complete({.prompt = depth, .max_tokens = 0});
    Request request{.prompt = depth};
    lengthen(request.prompt, test.depth + std::max<int64_t>(test.prompt, 1));
    request.max_tokens = std::max<int64_t>(test.generation, 1);
    request.sampling.temperature = 0;
    request.use_cache = test.depth > 0;
    if (model.has_encoder()) request.source = std::exchange(request.prompt, {model.decoder_start()});
    sequences.push_back(context.prepare(std::move(request)));
  }
  return sequences;
}

double seconds_for(Context& context, const Test& test, const std::vector<std::shared_ptr<Sequence>>& sequences) {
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

/// The costliest operation first, and last all that happened between them, such as sampling.
std::vector<Record> list_operations(const cpu::Profile& profile, const cpu::Limits& limits, double seconds) {
  std::vector<std::pair<std::string, cpu::Cost>> costs(profile.costs.begin(), profile.costs.end());
  std::ranges::sort(costs, std::greater(), [](const auto& entry) { return entry.second.seconds; });
  cpu::Cost rest{seconds};
  for (const auto& [name, cost] : costs) rest.seconds -= cost.seconds;
  costs.emplace_back("between operations", rest);
  std::vector<Record> records;
  for (const auto& [name, cost] : costs) {
    const auto tenths = [](double value) { return std::round(value * 10) / 10; };
    const double multiply_adds = std::reduce(cost.multiply_adds.begin(), cost.multiply_adds.end());
    records.push_back({{"operation", name},
                       {"percent_of_time", tenths(100 * cost.seconds / seconds)},
                       {"gb_per_s", tenths(cost.bytes_read / cost.seconds / 1e9)},
                       {"g_multiply_adds_per_s", tenths(multiply_adds / cost.seconds / 1e9)},
                       {"percent_of_limit", tenths(100 * limits.least_seconds(cost) / cost.seconds)}});
  }
  return records;
}

std::pair<double, double> mean_and_deviation(const std::vector<double>& samples) {
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return {mean, std::sqrt(squares / std::max(count - 1, 1.0))};
}

struct Result {
  Record record;
  std::vector<Record> operations{};
};

Result measure(const std::shared_ptr<const Model>& model, const Test& test, const std::optional<cpu::Limits>& limits,
               const CommonArguments& common, const BenchArguments& arguments) {
  // One place more than is evaluated, for the last token sampled.
  // Speculation is off: random tokens lead a model into loops, which it would guess.
  Context context(model, {.length = test.context(),
                          .batch = arguments.batch,
                          .parallel = test.streams,
                          .cache_memory = INT64_MAX,
                          .draft_length = 0});
  std::mt19937 random(std::random_device{}());
  std::vector<Tokens> depths;
  const Test warm_up{std::min(test.prompt, context.batch()), std::min<int64_t>(test.generation, 1), 0, test.streams};
  seconds_for(context, warm_up, prepare(context, warm_up, depths, random));
  std::vector<double> nanoseconds;
  std::vector<double> rates;
  for (int repetition = 0; repetition < arguments.repetitions; ++repetition) {
    const double seconds = seconds_for(context, test, prepare(context, test, depths, random));
    nanoseconds.push_back(seconds * 1e9);
    rates.push_back(static_cast<double>(test.tokens() * test.streams) / seconds);
  }
  const auto [rate, rate_deviation] = mean_and_deviation(rates);
  const auto [time, time_deviation] = mean_and_deviation(nanoseconds);
  const Device& device = model->device();
  const bool is_table = arguments.format == "md";
  Result result;
  if (is_table) {
    result.record = {{"model", common.model},
                     {"device", device.name()},
                     {"threads", int64_t{device.threads()}},
                     {"test", test.name()},
                     {"t/s", str("{:.2f} +/- {:.2f}", rate, rate_deviation)}};
  } else {
    result.record = {{"cpu_info", device.description()},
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
  if (!limits) return result;

  const auto sequences = prepare(context, test, depths, random);
  cpu::Profile profile;  // NOLINT(misc-const-correctness): the back end fills it
  const double seconds = seconds_for(context, test, sequences);
  result.operations = list_operations(profile, *limits, seconds);
  cpu::Cost total;
  for (const auto& [name, cost] : profile.costs) total += cost;
  const double most = static_cast<double>(test.tokens() * test.streams) / limits->least_seconds(total);
  if (is_table) {
    result.record.emplace_back("limit", str("{:.2f} ({:.0f}% reached)", most, 100 * rate / most));
  } else {
    result.record.emplace_back("limit_ts", most);
    add_limits(*limits, result.record);
  }
  return result;
}

}  // namespace

void bench(const CommonArguments& common, const BenchArguments& arguments) {
  const std::vector<Test> tests = list_tests(arguments);
  const Definition definition = open_generator(common, {.length = std::ranges::max(tests, {}, &Test::context).context(),
                                                        .key_type = arguments.key_type,
                                                        .value_type = arguments.value_type});
  if (has_ranks() && arguments.threads.size() > 1) fail("ranks keep their threads; give -t one count");
  std::vector<Record> records;
  std::vector<std::vector<Record>> profiles;
  CommonArguments setting = common;
  for (const int threads : arguments.threads.empty() ? std::vector{common.threads} : arguments.threads) {
    setting.threads = threads;
    if (is_follower()) return follow(setting, definition);
    const std::shared_ptr<const Model> model = load_model(setting, definition);
    std::optional<cpu::Limits> limits;
    if (arguments.profile) limits = cpu::measure_limits(model->device());
    for (const Test& test : tests) {
      const auto [record, operations] = measure(model, test, limits, common, arguments);
      records.push_back(record);
      if (limits) profiles.push_back(operations);
      if (arguments.format == "jsonl")
        print((limits ? to_json(record, {{"operations", operations}}) : to_json(record)) + "\n");
    }
  }
  if (arguments.format == "md") {
    print(to_markdown(records));
    for (size_t index = 0; index < profiles.size(); ++index)
      print(str("\n{}\n\n{}", tests[index % tests.size()].name(), to_markdown(profiles[index])));
  }
  if (arguments.format == "csv") print(to_csv(records));
  if (arguments.format == "json") print(to_json(records, "operations", profiles) + "\n");
}

}  // namespace inferrel::cli
