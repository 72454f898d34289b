#include "architectures/core/audio_model.h"

#include <cmath>

#include "base/error.h"

namespace inferrel {

void FrameModel::build(GraphBuilder& graph, const Scope& model) const {
  const std::vector<Value> states = hidden_states(graph, model);
  const int64_t last = std::ssize(states) - 1;
  const int64_t wanted = model.integer("hidden_state", last);
  if (wanted < 0 || wanted > last) fail("the model has {} layers; choose one from 0 to that", last);
  graph.output(states[wanted]);
}

int64_t duration_in_samples(const Scope& model, std::string_view key, int64_t sample_rate, double usual) {
  constexpr double kLongest = 3600;
  const double seconds = model.number(key, usual);
  const double samples = seconds * static_cast<double>(sample_rate);
  if (!(samples >= 1 && seconds <= kLongest))
    fail("the model's setting {} is {}, but must be above 0 and at most {}; correct it", key, seconds, kLongest);
  return std::llround(samples);
}

Value unit_length(Value x, int64_t span) {
  // PyTorch does not let the length go below 1e-12.
  return normalize(x, {NormKind::l2, span == 0 ? x.width() : span, 1e-24F});
}

Affine take_batch_norm(FolderView& folder, const std::string& module, int64_t width) {
  constexpr double kEpsilon = 1e-5;
  const auto part = [&](std::string_view leaf) { return folder.take(str("{}.{}", module, leaf), {width}).floats(); };
  Affine terms{part("weight"), part("bias")};
  const Floats means = part("running_mean");
  const Floats variances = part("running_var");
  for (int64_t i = 0; i < width; ++i) {
    const double scale = terms.scales[i] / std::sqrt(variances[i] + kEpsilon);
    terms.scales[i] = static_cast<float>(scale);
    terms.offsets[i] = static_cast<float>(terms.offsets[i] - scale * means[i]);
  }
  folder.tensors().erase(module + ".num_batches_tracked");
  return terms;
}

}  // namespace inferrel
