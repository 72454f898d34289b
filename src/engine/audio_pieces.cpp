#include "engine/audio_pieces.h"

#include <cmath>
#include <numeric>

#include "base/shape.h"
#include "engine/chunks.h"

namespace inferrel {
namespace {

/// They start on whole frames, so that the frames of all are evenly spaced.
std::vector<AudioPiece> equal_pieces(const Hearing& hearing, int64_t length) {
  const int64_t count = ceil_div(length, hearing.piece_samples);
  const int64_t frame = std::max<int64_t>(hearing.frame_samples, 1);
  const auto start = [&](int64_t index) { return index == count ? length : length / frame * index / count * frame; };
  std::vector<AudioPiece> pieces;
  pieces.reserve(count);
  for (int64_t index = 0; index < count; ++index) pieces.push_back({start(index), start(index + 1) - start(index)});
  return pieces;
}

}  // namespace

std::vector<AudioPiece> cut_recording(const Hearing& hearing, int64_t length) {
  if (hearing.tail == Hearing::shared) return equal_pieces(hearing, length);
  const int64_t size = hearing.piece_samples;
  std::vector<AudioPiece> pieces;
  if (hearing.tail == Hearing::overlapping) {
    for (const auto& [first, count, weight] : plan_chunks(length, size)) pieces.push_back({first, count, weight});
    return pieces;
  }
  for (int64_t first = 0; first < length; first += size) pieces.push_back({first, std::min(size, length - first)});
  if (hearing.tail == Hearing::wrapped) {
    pieces.back().wrapped = std::min(size - pieces.back().count, length);
  } else if (pieces.back().count < hearing.fewest_samples) {
    pieces.pop_back();
  }
  return pieces;
}

PieceReader::PieceReader(const Hearing& hearing, std::span<const float> samples) : samples_(samples) {
  constexpr double kEpsilon = 1e-7;
  if (!hearing.standardized) return;
  const auto count = static_cast<double>(samples.size());
  const auto widened = [](float value) { return double{value}; };
  const double mean = std::transform_reduce(samples.begin(), samples.end(), 0.0, std::plus(), widened) / count;
  const double squares = std::transform_reduce(samples.begin(), samples.end(), 0.0, std::plus(),
                                               [&](float value) { return (value - mean) * (value - mean); });
  mean_ = static_cast<float>(mean);
  gain_ = static_cast<float>(1 / std::sqrt(squares / count + kEpsilon));
}

std::vector<float> PieceReader::operator()(const AudioPiece& piece) const {
  std::vector<float> values;
  values.reserve(piece.count + piece.wrapped);
  for (const auto part : {samples_.subspan(piece.first, piece.count), samples_.first(piece.wrapped)})
    values.insert(values.end(), part.begin(), part.end());
  if (mean_ != 0 || gain_ != 1) {
    for (float& value : values) value = (value - mean_) * gain_;
  }
  return values;
}

}  // namespace inferrel
