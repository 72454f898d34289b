#pragma once

#include <gtest/gtest.h>

#include <cstring>

#include "graph/device.h"
#include "support/random.h"

namespace inferrel {

/// Runs a network on a device as the engine would, and keeps each sequence's position and pages between batches.
class Runner {
 public:
  static constexpr int64_t kAllOutputs = std::numeric_limits<int64_t>::max();

  Runner(const Network& network, Device& device, Precision precision = Precision::automatic)
      : network_(network), device_(device), program_(device.load(network, precision)) {
    for (const auto& [entry, graph] : network.graphs) executors_[entry] = program_->executor(entry);
  }

  /// Forgets all sequences.
  void restart() { sequences_.clear(); }

  /// Evaluates one batch: chunks[i] continues sequence i, which sits out if it is empty.
  std::vector<Table> run(const std::vector<Table>& chunks, Entry entry = Entry::decode, int64_t outputs = kAllOutputs) {
    sequences_.resize(std::max(sequences_.size(), chunks.size()));
    std::vector<Segment> segments;
    Floats input;
    for (size_t index = 0; index < chunks.size(); ++index) {
      if (chunks[index].empty()) continue;
      segments.push_back(extend(sequences_[index], std::ssize(chunks[index]), entry, outputs));
      for (const Row& row : chunks[index]) input.insert(input.end(), row.begin(), row.end());
    }
    const Rows rows = executors_.at(entry)->run({.segments = segments, .vectors = input});

    const Graph& graph = network_.graphs.at(entry);
    std::vector<Table> results(chunks.size());
    int64_t next = 0;
    for (size_t index = 0; index < chunks.size() && graph.output != kNone; ++index) {
      const int64_t count = std::ssize(chunks[index]);
      const int64_t end =
          next + (count ? graph.rows(graph.nodes[graph.output].axis, count, std::min(count, outputs)) : 0);
      for (; next < end; ++next) results[index].emplace_back(rows.row(next), rows.row(next) + rows.width);
    }
    EXPECT_EQ(next, rows.count);
    return results;
  }

 private:
  struct Sequence {
    int64_t position = 0;
    int64_t encoded = 0;
    std::vector<PageTable> tables;
    std::vector<std::shared_ptr<std::byte>> pages;
  };

  /// New pages are full of NaN, and those behind a window are taken away: no result may depend on either.
  Segment extend(Sequence& sequence, int64_t count, Entry entry, int64_t outputs) {
    const int64_t position = sequence.position;
    (entry == Entry::encode ? sequence.encoded : sequence.position) += count;
    sequence.tables.resize(network_.states.size());
    for (size_t index = 0; index < network_.states.size(); ++index) {
      const StateSpec& state = network_.states[index];
      const int64_t length = state.kind == StateSpec::encoded ? sequence.encoded : sequence.position;
      const int64_t bytes = program_->page_bytes(state);
      PageTable& table = sequence.tables[index];
      while (std::ssize(table) < (state.kind == StateSpec::recurrent ? 1 : ceil_div(length, kPageTokens))) {
        table.push_back(sequence.pages.emplace_back(device_.allocate(bytes, "pages")).get());
        device_.copy(table.back(), std::vector(bytes, std::byte{0xFF}).data(), bytes);
      }
      if (state.window > 0) std::fill_n(table.begin(), (position - state.window + 1) / kPageTokens, nullptr);
    }
    return {count, position, std::min(count, outputs), sequence.encoded, sequence.tables};
  }

  const Network& network_;
  Device& device_;
  std::unique_ptr<Program> program_;
  std::map<Entry, std::unique_ptr<Executor>> executors_;
  std::vector<Sequence> sequences_;
};

inline ::testing::AssertionResult same_bits(const Table& a, const Table& b) {
  if (a.size() != b.size()) return ::testing::AssertionFailure() << a.size() << " rows against " << b.size();
  for (size_t row = 0; row < a.size(); ++row) {
    if (a[row].size() != b[row].size() ||
        std::memcmp(a[row].data(), b[row].data(), a[row].size() * sizeof(double)) != 0) {
      return ::testing::AssertionFailure() << "row " << row << " of " << a.size() << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace inferrel
