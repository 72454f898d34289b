// Usage: batch_probe MODEL DEVICE. Succeeds if sequences that share their batches get the bits that each gets alone.

#include <array>
#include <iostream>
#include <numeric>

#include "backends/devices.h"
#include "engine/context.h"
#include "loading/model_loader.h"

namespace inferrel {
namespace {

constexpr int64_t kContext = 80;

/// The logits of three sequences of unlike lengths. Together, they start a step apart, so that prompts meet answers.
std::vector<std::vector<float>> logits_of(const std::shared_ptr<const Model>& model, bool together) {
  constexpr std::array kLengths{9, 70, 33};
  Context context(model, {.length = kContext, .batch = 24});
  std::vector<std::vector<float>> results(kLengths.size());
  std::vector<std::shared_ptr<Sequence>> sequences;
  for (size_t index = 0; index < kLengths.size(); ++index) {
    Request request{.prompt = std::vector<Token>(kLengths[index]), .max_tokens = 6, .use_cache = false};
    std::iota(request.prompt.begin(), request.prompt.end(), kLengths[index]);
    if (model->has_encoder()) request.source = request.prompt;
    request.on_logits = [&result = results[index]](int64_t /*position*/, std::span<const float> logits) {
      result.insert(result.end(), logits.begin(), logits.end());
    };
    sequences.push_back(context.submit(std::move(request)));
    while (context.step() && !together) {
    }
  }
  while (context.step()) {
  }
  for (const auto& sequence : sequences) sequence->check();
  return results;
}

}  // namespace
}  // namespace inferrel

int main(int argc, char** argv) try {
  using namespace inferrel;
  if (argc != 3) fail("usage: batch_probe MODEL DEVICE");
  const auto model = std::make_shared<const Model>(define_model(open_checkpoint(argv[1]), {.context = kContext}),
                                                   open_device({argv[2]}));
  const auto alone = logits_of(model, false);
  if (alone[0].empty() || alone != logits_of(model, true)) fail("sharing a batch changed the bits");
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
