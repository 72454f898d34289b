#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/tiny_model.h"

namespace inferrel {

/// The CPU, behaving as another device might: it gives shortlists, and it fails when told to.
class FakeDevice final : public Device {
 public:
  std::function<void(const Batch&)> after_run = [](const Batch&) {};
  bool refuses_pages = false;
  int shortlists = 0;

  std::string name() const override { return "fake"; }
  std::string description() const override { return "fake"; }
  int threads() const override { return 1; }
  int64_t free_memory() const override { return cpu_->free_memory(); }
  std::shared_ptr<std::byte> allocate(int64_t bytes, std::string_view purpose) override {
    if (refuses_pages) fail("no memory for {}", purpose);
    return cpu_->allocate(bytes, purpose);
  }
  void copy(std::byte* to, const std::byte* from, int64_t bytes) override { cpu_->copy(to, from, bytes); }
  std::unique_ptr<Program> load(const Network& network, Precision precision) override {
    return std::make_unique<FakeProgram>(*this, cpu_->load(network, precision));
  }

 private:
  struct FakeExecutor final : Executor {
    FakeExecutor(FakeDevice& owner, std::unique_ptr<Executor> real) : device(owner), inner(std::move(real)) {}

    Rows run(const Batch& batch) override {
      const Rows rows = inner->run(batch);
      device.after_run(batch);
      ids.clear();
      values.clear();
      if (batch.shortlist == 0) return rows;
      ++device.shortlists;
      for (int64_t row = 0; row < rows.count; ++row) {
        std::vector<Token> order(rows.width);
        std::iota(order.begin(), order.end(), 0);
        const auto rank = [&](Token token) { return std::isnan(rows[row][token]) ? INFINITY : rows[row][token]; };
        std::ranges::stable_sort(order, std::greater(), rank);
        for (const Token token : std::span(order).first(batch.shortlist)) {
          ids.push_back(token);
          values.push_back(rows[row][token]);
        }
      }
      return {values.data(), rows.count, batch.shortlist, batch.shortlist};
    }
    std::span<const Token> shortlisted() const override { return ids; }

    FakeDevice& device;
    std::unique_ptr<Executor> inner;
    std::vector<Token> ids;
    std::vector<float> values;
  };

  struct FakeProgram final : Program {
    FakeProgram(FakeDevice& owner, std::unique_ptr<Program> real) : device(owner), inner(std::move(real)) {}

    std::unique_ptr<Executor> executor(Entry entry) const override {
      return std::make_unique<FakeExecutor>(device, inner->executor(entry));
    }
    int64_t page_bytes(const StateSpec& state) const override { return inner->page_bytes(state); }
    BatchAdvice advice() const override { return inner->advice(); }

    FakeDevice& device;
    std::unique_ptr<Program> inner;
  };

  std::shared_ptr<Device> cpu_ = open_device({.threads = 1});
};

}  // namespace inferrel
