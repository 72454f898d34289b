// Prints how many multiply-adds a second this x86 processor can do in registers, for each precision, as JSON.
// The argument is the number of threads. music.py builds it with -march=native.

#include <immintrin.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
using Floats = __m512;
#else
using Floats = __m256;
#endif

/// So that the optimiser neither drops nor shares any step.
void hide(auto& vector) { asm volatile("" : "+v"(vector)); }

/// `step` gives a sum's next value, in which each lane has gained `products` products.
template <class Vector>
double peak(int threads, int products, const auto& step) {
  constexpr int kSums = 10;
  constexpr int kRepeats = 10'000'000;
  const auto work = [&] {
    Vector a{}, b{}, sums[kSums]{};
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
#pragma GCC unroll 10
      for (Vector& sum : sums) {
        hide(a);
        hide(b);
        Vector next = step(sum, a, b);
        hide(next);
        sum = next;
      }
    }
  };
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> workers(threads);
      for (std::jthread& worker : workers) worker = std::jthread(work);
    }
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 1.0 * threads * kRepeats * kSums * sizeof(Vector) / 4 * products / time.count());
  }
  return best;
}

}  // namespace

int main(int count, char** arguments) {
  const int threads = count > 1 ? std::stoi(arguments[1]) : 1;
  const double floats = peak<Floats>(threads, 1, [](Floats sum, Floats a, Floats b) { return sum + a * b; });
#ifdef __AVX512VNNI__
  const double words =
      peak<__m512i>(threads, 2, [](auto sum, auto a, auto b) { return _mm512_dpwssd_epi32(sum, a, b); });
  const double bytes =
      peak<__m512i>(threads, 4, [](auto sum, auto a, auto b) { return _mm512_dpbusd_epi32(sum, a, b); });
#else
  // Winograd's inner product. Full 8-bit codes are no faster, since a pair of their products would saturate.
  const double words = peak<__m256i>(threads, 4, [](auto sum, auto a, auto b) {
    return _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_add_epi16(a, b), _mm256_sub_epi16(a, b)));
  });
  const double bytes = words;
#endif
  std::printf("{\"F32\": %g, \"16-bit\": %g, \"8-bit\": %g}\n", floats, words, bytes);
}
