// The spectrogram itself. A vector lane is a frame, so the transform needs no shuffle at all.

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <numbers>

#include "audio/mel.h"

#define HWY_TARGET_INCLUDE "audio/mel_frames.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace inferrel::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> df;
constexpr int64_t kLanes = hn::MaxLanes(df);
using Vector = hn::Vec<decltype(df)>;

struct Complex {
  Vector real, imaginary;
};

HWY_INLINE Complex load(const float* data, int64_t index) {
  return {hn::Load(df, data + 2 * index * kLanes), hn::Load(df, data + (2 * index + 1) * kLanes)};
}

HWY_INLINE void store(Complex z, float* data, int64_t index) {
  hn::Store(z.real, df, data + 2 * index * kLanes);
  hn::Store(z.imaginary, df, data + (2 * index + 1) * kLanes);
}

/// (a, b) becomes (a + w b, a - w b), where w is `turn` steps around the window's circle.
HWY_INLINE void butterfly(const LogMel& mel, int64_t turn, Complex& a, Complex& b) {
  const Vector cosine = hn::Set(df, mel.cosines[turn]);
  const Vector sine = hn::Set(df, mel.sines[turn]);
  const Vector real = hn::NegMulAdd(b.imaginary, sine, hn::Mul(b.real, cosine));
  const Vector imaginary = hn::MulAdd(b.real, sine, hn::Mul(b.imaginary, cosine));
  b = {hn::Sub(a.real, real), hn::Sub(a.imaginary, imaginary)};
  a = {hn::Add(a.real, real), hn::Add(a.imaginary, imaginary)};
}

/// The Fourier transform of `count` values in bit-reversed order. Depth first, it does most of its work in cache.
void transform(const LogMel& mel, float* data, int64_t count) {
  if (count == 2) {
    Complex a = load(data, 0);
    Complex b = load(data, 1);
    butterfly(mel, 0, a, b);
    store(a, data, 0);
    return store(b, data, 1);
  }
  const int64_t quarter = count / 4;
  for (int part = 0; part < 4 && quarter > 1; ++part) transform(mel, data + 2 * part * quarter * kLanes, quarter);
  const int64_t step = std::ssize(mel.window) / count;
  for (int64_t i = 0; i < quarter; ++i) {
    Complex a = load(data, i);
    Complex b = load(data, i + quarter);
    Complex c = load(data, i + 2 * quarter);
    Complex d = load(data, i + 3 * quarter);
    butterfly(mel, 2 * i * step, a, b);
    butterfly(mel, 2 * i * step, c, d);
    butterfly(mel, i * step, a, c);
    butterfly(mel, (i + quarter) * step, b, d);
    store(a, data, i);
    store(b, data, i + quarter);
    store(c, data, i + 2 * quarter);
    store(d, data, i + 3 * quarter);
  }
}

/// Even samples went in as real parts and odd ones as imaginary parts. This parts their spectra, and joins them.
void find_powers(const LogMel& mel, const float* spectrum, float* powers) {
  const int64_t half = std::ssize(mel.reversed);
  const auto power = [](Complex twice) HWY_ATTR {
    return hn::Mul(hn::MulAdd(twice.real, twice.real, hn::Mul(twice.imaginary, twice.imaginary)), hn::Set(df, 0.25F));
  };
  for (int64_t bin = 0; bin <= half / 2; ++bin) {
    const Complex z = load(spectrum, bin);
    const Complex mirror = load(spectrum, bin == 0 ? 0 : half - bin);
    Complex even{hn::Add(z.real, mirror.real), hn::Sub(z.imaginary, mirror.imaginary)};
    Complex odd{hn::Add(z.imaginary, mirror.imaginary), hn::Sub(mirror.real, z.real)};
    butterfly(mel, bin, even, odd);
    hn::Store(power(even), df, powers + bin * kLanes);
    hn::Store(power(odd), df, powers + (half - bin) * kLanes);
  }
}

/// The samples under a vector's frames. Those past the last frame are of no interest.
const float* samples_from(std::span<const float> samples, int64_t start, std::span<float> spare) {
  const int64_t last = std::ssize(samples) - 1;
  if (start >= 0 && start + std::ssize(spare) <= last) return &samples[start];
  for (float& value : spare) {
    value = samples[std::clamp<int64_t>(start > last ? 2 * last - start : std::abs(start), 0, last)];
    ++start;
  }
  return spare.data();
}

void compute_frames(const LogMel& mel, std::span<const float> samples, int64_t frames, float* out) {
  constexpr float kFloor = 1e-10F;
  const int64_t size = std::ssize(mel.window);
  const auto memory = hwy::AllocateAligned<float>((size + size / 2 + 2) * kLanes);
  float* const spectrum = memory.get();
  float* const levels = spectrum + size * kLanes;
  float* const powers = levels + kLanes;
  std::vector<float> spare((kLanes - 1) * mel.hop + size);
  const hn::RebindToSigned<decltype(df)> di;
  const auto starts = hn::Mul(hn::Iota(di, 0), hn::Set(di, static_cast<int32_t>(mel.hop)));
  for (int64_t first = 0; first < frames; first += kLanes) {
    const float* x = samples_from(samples, first * mel.hop - size / 2, spare);
    const auto windowed = [&](int64_t i) HWY_ATTR {
      return hn::Mul(hn::GatherIndex(df, x + i, starts), hn::Set(df, mel.window[i]));
    };
    for (int64_t i = 0; i < size / 2; ++i) store({windowed(2 * i), windowed(2 * i + 1)}, spectrum, mel.reversed[i]);
    transform(mel, spectrum, size / 2);
    find_powers(mel, spectrum, powers);
    for (size_t index = 0; index < mel.bands.size(); ++index) {
      const LogMel::Band& band = mel.bands[index];
      Vector sum = hn::Zero(df);
      for (int64_t bin = band.first; const float weight : band.weights)
        sum = hn::MulAdd(hn::Load(df, powers + bin++ * kLanes), hn::Set(df, weight), sum);
      const Vector decibels =
          hn::Mul(hn::Log(df, hn::Max(sum, hn::Set(df, kFloor))), hn::Set(df, 10 * std::numbers::log10e_v<float>));
      hn::Store(hn::MulAdd(decibels, hn::Set(df, band.scale), hn::Set(df, band.offset)), df, levels);
      for (int64_t lane = 0; lane < std::min(kLanes, frames - first); ++lane)
        out[(first + lane) * mel.bands.size() + index] = levels[lane];
    }
  }
}

}  // namespace
}  // namespace inferrel::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace inferrel {

HWY_EXPORT(compute_frames);

std::vector<float> LogMel::operator()(std::span<const float> samples, int64_t frames) const {
  std::vector<float> out(frames * bands.size());
  HWY_DYNAMIC_DISPATCH(compute_frames)(*this, samples, frames, out.data());
  return out;
}

}  // namespace inferrel
#endif
