#include "engine/embedder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace inferrel {
namespace {

/// Whether an input is long enough to come through every convolution.
bool fills_windows(const Graph& graph, int64_t length) {
  for (int axis = 0; axis < std::ssize(graph.axes); ++axis) {
    if (graph.axes[axis].kind == RowAxis::windows && graph.rows(axis, length, 0) == 0) return false;
  }
  return length > 0;
}

}  // namespace

template <class Element>
void Embedder::embed(Entry entry, std::span<const std::vector<Element>> inputs, int64_t batch_size,
                     const Receiver& receiver) {
  const Graph& graph = model_->network().graphs.at(entry);
  std::unique_ptr<Executor>& executor = executors_[entry];
  if (!executor) executor = model_->program().executor(entry);
  std::vector<Segment> segments;
  std::vector<Element> joined;
  for (size_t next = 0; next < inputs.size(); segments.clear(), joined.clear()) {
    size_t index = next;
    do {
      segments.push_back({std::ssize(inputs[next])});
      joined.insert(joined.end(), inputs[next].begin(), inputs[next].end());
    } while (++next < inputs.size() && std::ssize(joined) + std::ssize(inputs[next]) <= batch_size);

    Batch batch{segments};
    if constexpr (std::is_same_v<Element, Token>) {
      batch.tokens = joined;
    } else {
      batch.vectors = joined;
    }
    Rows rows = executor->run(batch);
    for (const Segment& segment : segments) {
      rows.count = graph.rows(graph.nodes[graph.output].axis, segment.count, 0);
      for (int64_t row = 0; row < rows.count; ++row) {
        if (std::ranges::all_of(rows[row], [](float value) { return std::isfinite(value); })) continue;
        fail("the model's vector for input {} is not finite; its weights may be damaged", index + 1);
      }
      receiver(index++, rows);
      rows.data = rows.row(rows.count);
    }
  }
}

void Embedder::embed_tokens(std::span<const std::vector<Token>> texts, const Receiver& receiver) {
  constexpr int64_t kBatchTokens = 512;
  require(model_->definition(), &Capabilities::embed_text);
  for (size_t index = 0; index < texts.size(); ++index) {
    model_->check_tokens(texts[index]);
    if (texts[index].empty()) fail("input {} has no tokens; give some text", index + 1);
    if (std::ssize(texts[index]) > model_->context_length()) {
      fail("input {} has {} tokens, but the model's context holds {}; split it", index + 1, texts[index].size(),
           model_->context_length());
    }
  }
  embed(Entry::text, texts, kBatchTokens, receiver);
}

void Embedder::embed_audio(std::span<const std::vector<float>> recordings, const Receiver& receiver) {
  constexpr int64_t kBatchSeconds = 10;
  require(model_->definition(), &Capabilities::embed_audio);
  for (const std::vector<float>& samples : recordings) {
    if (!fills_windows(model_->network().graphs.at(Entry::audio), std::ssize(samples))) {
      fail("{} samples are too few for one frame; give a longer recording", samples.size());
    }
  }
  embed(Entry::audio, recordings, kBatchSeconds * model_->sample_rate(), receiver);
}

void make_unit_length(std::span<float> vector) {
  double squares = 0;
  for (const float value : vector) squares += double{value} * value;
  if (squares == 0) return;
  const double factor = 1 / std::sqrt(squares);
  for (float& value : vector) value = static_cast<float>(value * factor);
}

}  // namespace inferrel
