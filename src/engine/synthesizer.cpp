#include "engine/synthesizer.h"

#include <algorithm>
#include <cmath>

#include "audio/inverse_stft.h"
#include "base/error.h"

namespace inferrel {

Synthesizer::Synthesizer(std::shared_ptr<const Model> model) : model_(std::move(model)) {
  require(model_->definition(), &Capabilities::synthesize);
  executor_ = model_->program().executor(Entry::codes);
  // GGUF has no key for the rate.
  constexpr std::string_view kRate = "inferrel.sample_rate";
  sample_rate_ = checked_size(kRate, model_->definition().checkpoint.metadata.integer(kRate, 24000));
}

std::vector<float> Synthesizer::synthesize(std::span<const Token> codes) {
  if (codes.empty()) fail("there are no codes; give at least one");
  if (std::ssize(codes) > model_->context_length()) {
    fail("there are {} codes, but the model's context holds {}; split them", codes.size(), model_->context_length());
  }
  model_->check_tokens(codes);
  const Segment segment{std::ssize(codes)};
  const Rows frames = executor_->run({{&segment, 1}, codes});

  const int64_t bins = frames.width / 2;
  std::vector<std::complex<float>> spectra;
  for (int64_t frame = 0; frame < frames.count; ++frame) {
    const float* magnitudes = frames.row(frame);
    const float* phases = magnitudes + bins;
    for (int64_t bin = 0; bin < bins; ++bin) {
      spectra.emplace_back(magnitudes[bin] * std::cos(phases[bin]), magnitudes[bin] * std::sin(phases[bin]));
    }
  }
  const int64_t quarter_window = (bins - 1) / 2;
  std::vector<float> samples = inverse_stft(spectra, bins, quarter_window);
  if (!std::ranges::all_of(samples, [](float sample) { return std::isfinite(sample); })) {
    fail("the model's sound is not finite; its weights may be damaged");
  }
  return samples;
}

}  // namespace inferrel
