#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "graph/graph.h"

namespace inferrel {

/// Chosen at load and never by batch size, so that a token's bits do not depend on its company.
enum class Precision {
  automatic,  ///< Quantized weights meet 8-bit activations, and keys and values are kept in 16 bits.
  f32,        ///< F32 everywhere.
};

/// Keys and values are kept, and attended to, in pages of this many positions.
inline constexpr int64_t kPageTokens = 64;

/// A sequence's pages for one state, in device memory. Page i starts at position i * kPageTokens; those behind a
/// window may be null. A recurrent state is one page, which the device clears at position 0.
using PageTable = std::vector<std::byte*>;

/// One sequence's share of a batch.
struct Segment {
  int64_t count;                       ///< Input rows.
  int64_t position = 0;                ///< Of the first.
  int64_t outputs = 0;                 ///< How many of the last rows need a result.
  int64_t encoded = 0;                 ///< Positions in its `encoded` states.
  std::span<const PageTable> state{};  ///< For each of the network's states.
  int64_t second_text = 0;             ///< Where the second text of a pair starts. 0: there is none.
};

/// The segments' inputs, end to end: tokens or vectors.
struct Batch {
  std::span<const Segment> segments;
  std::span<const Token> tokens{};
  std::span<const float> vectors{};
  /// If not 0, only this many of each result row's largest values are wanted. A device for which whole rows are
  /// costly to hand over may then return just those: see Executor::shortlisted.
  int64_t shortlist = 0;
};

/// Rows of floats in the host's memory.
struct Rows {
  float* data = nullptr;
  int64_t count = 0;
  int64_t width = 0;
  int64_t stride = 0;

  float* row(int64_t index) const { return data + index * stride; }
  std::span<float> operator[](int64_t index) const { return {row(index), static_cast<size_t>(width)}; }
};

/// One entry point with its buffers. It allocates only when a batch is larger than all before it.
class Executor {
 public:
  virtual ~Executor() = default;
  /// The rows last until the next run.
  virtual Rows run(const Batch& batch) = 0;
  /// Empty if the last run returned whole rows. Else the column of each value that it returned, row after row. A row's
  /// values come largest first, ties by column, and NaN counts as the largest.
  virtual std::span<const Token> shortlisted() const { return {}; }
};

/// The batch that keeps a device busy.
struct BatchAdvice {
  int64_t tokens;
  int64_t working_memory;  ///< To leave free for it.
};

/// A network with its weights on a device. It must outlive its executors, which threads may run at once.
class Program {
 public:
  virtual ~Program() = default;
  virtual std::unique_ptr<Executor> executor(Entry entry) const = 0;
  virtual int64_t page_bytes(const StateSpec& state) const = 0;
  virtual BatchAdvice advice() const = 0;
};

/// Runs graphs. It owns the threads and the memory budget that all its models share, and must outlive them.
class Device {
 public:
  virtual ~Device() = default;
  virtual std::string name() const = 0;
  virtual std::string description() const = 0;
  virtual int threads() const = 0;

  /// What is left of the budget.
  virtual int64_t free_memory() const = 0;
  /// Fails with the sizes if the budget is short. `purpose` is for that message.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes, std::string_view purpose) = 0;
  /// Either side may be the device's memory or the host's. The host must not touch a device's memory in any other way.
  virtual void copy(std::byte* to, const std::byte* from, int64_t bytes) = 0;

  /// Reads and packs the weights. The network must outlive the program.
  virtual std::unique_ptr<Program> load(const Network& network, Precision precision) = 0;
};

}  // namespace inferrel
