#include "engine/split/split_device.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <sstream>

#include "base/out_of_memory.h"
#include "base/pages.h"
#include "engine/split/numbers.h"
#include "engine/split/split_executor.h"

namespace inferrel::split {
namespace {

/// Pages get addresses from here on, where no system has memory.
constexpr int64_t kFirstAddress = int64_t{1} << 62;

/// What the stages say of a network that they have loaded.
struct Report {
  Report(const Message& message, std::span<const StateSpec> states) {
    using PartBytes = std::array<int64_t, Part::kAll.size()>;
    for (const StateSpec& state : states) page_bytes[state.name] = 0;
    PartBytes whole{};
    std::vector<PartBytes> parts;
    for (NumberReader numbers(message.numbers); !numbers.is_done();) {
      stages.push_back({numbers.next(), numbers.next()});
      batch = std::min(batch, numbers.next());
      PartBytes& own = parts.emplace_back();
      for (NumberReader sizes(numbers.list()); !sizes.is_done();) {
        const StateSpec& state = states[sizes.next()];
        const int64_t bytes = page_bytes[state.name] = sizes.next();
        own[part_of(state)] += bytes;
        whole[part_of(state)] += bytes;
      }
    }
    for (size_t stage = 0; stage < stages.size(); ++stage) {
      for (const Part::Kind part : Part::kAll) {
        const double share = static_cast<double>(parts[stage][part]) / std::max(1.0, static_cast<double>(whole[part]));
        stages[stage].share = std::max(stages[stage].share, share);
      }
    }
  }

  struct OfStage {
    int64_t weights;
    int64_t room;      ///< For its states.
    double share = 0;  ///< The most that it holds of any page.

    /// The bytes of whole pages that would fill it, had it `less` room.
    int64_t capacity(int64_t less = 0) const {
      return share == 0 ? INT64_MAX : static_cast<int64_t>(static_cast<double>(room - less) / share);
    }
  };

  std::vector<OfStage> stages;
  int64_t batch = INT64_MAX;
  std::map<std::string, int64_t> page_bytes;  ///< By the state's name.
};

class SplitDevice final : public Device {
 public:
  SplitDevice(std::shared_ptr<Link> link, std::shared_ptr<Device> own) : leader_(std::move(link), std::move(own)) {
    const Message survey = leader_.ask(Message::survey);
    std::istringstream lines(survey.text);
    for (std::string name; std::getline(lines, name);) names_.push_back(name);
    unloaded_memory_ = std::accumulate(survey.numbers.begin(), survey.numbers.end(), int64_t{0});
  }

  const std::shared_ptr<Device>& own() const { return leader_.device(); }
  int threads() const override { return own()->threads(); }

  std::string name() const override {
    std::string all;
    for (const std::string& name : names_) all += (all.empty() ? "" : "+") + name;
    return all;
  }

  std::string description() const override {
    const std::scoped_lock lock(mutex_);
    if (!report_) return name();
    std::string all;
    for (size_t stage = 0; stage < names_.size(); ++stage) {
      all += str("{}{} on rank {} ({})", stage == 0 ? "" : ", ", format_bytes(report_->stages[stage].weights), stage,
                 names_[stage]);
    }
    return all;
  }

  /// Once a model is loaded, the stage that would be full first decides.
  int64_t free_memory() const override {
    const std::scoped_lock lock(mutex_);
    if (!report_) return unloaded_memory_;
    int64_t capacity = unloaded_memory_;
    for (const Report::OfStage& stage : report_->stages) capacity = std::min(capacity, stage.capacity());
    // A draft model may have joined the first stage.
    const int64_t own_capacity = report_->stages[0].capacity(own_free_ - own()->free_memory());
    return std::max<int64_t>(0, std::min(capacity - allocated_, own_capacity));
  }

  /// Only addresses: see StagePages.
  std::shared_ptr<std::byte> allocate(int64_t bytes, std::string_view /*purpose*/) override {
    const int64_t address = next_address_.fetch_add(bytes);
    allocated_ += bytes;
    return {reinterpret_cast<std::byte*>(address),  // NOLINT(performance-no-int-to-ptr)
            [this, address, bytes](std::byte*) {
              leader_.post({Message::release, {address, address + bytes}});
              allocated_ -= bytes;
            }};
  }

  void copy(std::byte* to, const std::byte* from, int64_t /*bytes*/) override {
    Message order{Message::copy, {reinterpret_cast<intptr_t>(to), reinterpret_cast<intptr_t>(from)}};
    if (std::ranges::min(order.numbers) < kFirstAddress) {
      fail("the states of a split model cannot be kept in a folder; drop --cache-dir");
    }
    leader_.post(std::move(order));
  }

  std::unique_ptr<Program> load(const Network& network, Precision precision) override {
    auto program = std::make_unique<SplitProgram>(*this, network);
    leader_.load(network, plan_cuts(network, leader_.ask(Message::survey).numbers), precision);
    Report report(leader_.ask(Message::report), network.states);
    const std::scoped_lock lock(mutex_);
    program->report = &report_.emplace(std::move(report));
    own_free_ = own()->free_memory();
    return program;
  }

 private:
  /// It has the ring to itself for as long as it lives.
  struct SplitProgram final : Program {
    SplitProgram(SplitDevice& owner, const Network& whole) : device(owner), network(whole) {
      // A server that is short of memory unloads another model, and tries again.
      if (device.is_taken_.exchange(true)) throw OutOfMemory("several devices hold one model at a time");
    }

    ~SplitProgram() override {
      device.leader_.post({Message::unload});
      const std::scoped_lock lock(device.mutex_);
      device.report_.reset();
      device.is_taken_ = false;
    }

    std::unique_ptr<Executor> executor(Entry /*entry*/) const override {
      return make_executor(device.leader_, network.states, report->batch);
    }
    int64_t page_bytes(const StateSpec& state) const override { return report->page_bytes.at(state.name); }
    /// Each stage has set its own working memory aside.
    BatchAdvice advice() const override { return {report->batch * device.leader_.stages(), 0}; }

    SplitDevice& device;
    const Network& network;
    const Report* report = nullptr;
  };

  Leader leader_;
  std::vector<std::string> names_;
  int64_t unloaded_memory_;
  std::atomic<bool> is_taken_ = false;
  std::atomic<int64_t> next_address_ = kFirstAddress;
  std::atomic<int64_t> allocated_ = 0;
  mutable std::mutex mutex_;
  std::optional<Report> report_;
  int64_t own_free_ = 0;  ///< When the report was made.
};

}  // namespace

std::shared_ptr<Device> lead(std::shared_ptr<Link> link, std::shared_ptr<Device> own) {
  return std::make_shared<SplitDevice>(std::move(link), std::move(own));
}

std::shared_ptr<Device> first_device(const std::shared_ptr<Device>& device) {
  const auto* ring = dynamic_cast<const SplitDevice*>(device.get());
  return ring ? ring->own() : device;
}

}  // namespace inferrel::split
