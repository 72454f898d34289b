#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "graph/device.h"

// Where the CPU's time goes, and how little the hardware would allow.

namespace inferrel::cpu {

/// The widths in which a processor multiplies. Where 8-bit codes would saturate, as on AVX2, they count as words.
enum Operands : uint8_t { floats, words, bytes };

/// What products and attention cannot avoid: reading weights, keys and values once, and multiplying by them.
struct Cost {
  double seconds = 0;
  double bytes_read = 0;
  std::array<double, 3> multiply_adds{};  ///< By Operands.

  Cost& operator+=(const Cost& other);
};

/// In a second, on all of a device's threads.
struct Limits {
  double bytes_read = 0;
  std::array<double, 3> multiply_adds{};  ///< By Operands.

  /// The longer of the times that the reading and the arithmetic need.
  double least_seconds(const Cost& cost) const;
};

/// The best of several runs of plain loops, which take about a second. Fails if the device is no CPU.
Limits measure_limits(Device& device);

/// While one lives, it gathers the cost of every operation that its thread runs on a CPU device.
class Profile {
 public:
  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// By the operation's name, with the type of a product's weights.
  std::map<std::string, Cost> costs;

  /// Null if this thread has none.
  static Profile* current();
};

struct Step;

/// Adds an operation that has just run.
void record(const Operation& operation, const Step& step, double seconds, Profile& profile);

}  // namespace inferrel::cpu
