#include "engine/split/local_ring.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <sstream>
#include <thread>

#include "base/strings.h"
#include "engine/split/split_device.h"
#include "engine/split/stage.h"

namespace inferrel::split {
namespace {

class Inbox {
 public:
  /// Nothing marks the end.
  void put(std::optional<Message> message) {
    const std::scoped_lock lock(mutex_);
    messages_.push_back(std::move(message));
    arrived_.notify_one();
  }

  std::optional<Message> take() {
    std::unique_lock lock(mutex_);
    arrived_.wait(lock, [&] { return !messages_.empty(); });
    std::optional<Message> message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<std::optional<Message>> messages_;
};

class LocalLink : public Link {
 public:
  LocalLink(std::shared_ptr<std::vector<Inbox>> inboxes, int position)
      : inboxes_(std::move(inboxes)), position_(position) {}

  int position() const override { return position_; }
  int size() const override { return static_cast<int>(inboxes_->size()); }
  void send(Message message) override { next().put(std::move(message)); }
  std::optional<Message> receive() override { return (*inboxes_)[position_].take(); }
  void leave() { next().put(std::nullopt); }

 private:
  Inbox& next() { return (*inboxes_)[(position_ + 1) % inboxes_->size()]; }

  std::shared_ptr<std::vector<Inbox>> inboxes_;
  int position_;
};

/// The leader's link, which owns the other stages.
class LocalRing final : public LocalLink {
 public:
  LocalRing(const std::shared_ptr<std::vector<Inbox>>& inboxes, std::span<const std::shared_ptr<Device>> devices)
      : LocalLink(inboxes, 0) {
    for (int position = 1; position < std::ssize(devices); ++position) {
      followers_.emplace_back([this, inboxes, position, device = devices[position]] {
        LocalLink link(inboxes, position);
        Stage(link, *device, [this]() -> const Network& { return *network_; }).follow();
        link.leave();
      });
    }
  }

  ~LocalRing() override {
    leave();
    for (std::thread& follower : followers_) follower.join();
  }

  void show(const Network& network) override { network_ = &network; }

 private:
  const Network* network_ = nullptr;
  std::vector<std::thread> followers_;
};

}  // namespace

std::shared_ptr<Device> join_devices(std::vector<std::shared_ptr<Device>> devices) {
  auto ring = std::make_shared<LocalRing>(std::make_shared<std::vector<Inbox>>(devices.size()), devices);
  return lead(std::move(ring), std::move(devices[0]));
}

std::shared_ptr<Device> open_sharing(DeviceOptions options, int sharers) {
  std::shared_ptr<Device> device = open_device(options);
  if (sharers <= 1 || options.memory > 0 || !device->name().starts_with("cpu")) return device;
  options.memory = device->free_memory() / sharers;
  return open_device(options);
}

std::shared_ptr<Device> open_devices(const DeviceOptions& options) {
  const std::string preferred = options.name == "auto" ? environment({"INFERREL_DEVICE"}) : "";
  std::istringstream list(preferred.empty() ? options.name : preferred);
  std::vector<DeviceOptions> each;
  int cpus = 0;
  for (DeviceOptions one = options; std::getline(list, one.name, ',');) {
    each.push_back(one);
    cpus += ascii_lowercase(one.name).starts_with("cuda") ? 0 : 1;
  }
  if (each.size() < 2) return open_device(options);
  std::vector<std::shared_ptr<Device>> devices;
  devices.reserve(each.size());
  for (const DeviceOptions& one : each) devices.push_back(open_sharing(one, cpus));
  return join_devices(std::move(devices));
}

}  // namespace inferrel::split
