#pragma once

#include <mutex>

#include "engine/split/stage.h"

namespace inferrel::split {

/// Stage 0, which starts every message and takes in the answers. Any thread may call any member.
class Leader {
 public:
  /// Which answer to wait for.
  using Ticket = int64_t;

  Leader(std::shared_ptr<Link> link, std::shared_ptr<Device> device);

  int stages() const { return link_->size(); }
  const std::shared_ptr<Device>& device() const { return device_; }
  /// Only while a network is loaded.
  const Program& program() const { return stage_.program(); }

  /// Tells all stages to load their parts. A report says whether they did, and the network must last until then.
  void load(const Network& network, const Cuts& cuts, Precision precision);
  /// Does the first stage's work on a message, and sends it on. The ticket is good if the message returns.
  Ticket post(Message message);
  /// Waits for an answer, which may be a failure. Each ticket must be taken once.
  Message take(Ticket ticket);
  /// Posts, takes and checks.
  Message ask(Message::Kind kind);

 private:
  std::shared_ptr<Link> link_;
  std::shared_ptr<Device> device_;
  const Network* network_ = nullptr;
  std::mutex posting_;
  Stage stage_;
  Ticket posted_ = 0;
  std::mutex taking_;
  std::map<Ticket, Message> early_;  ///< Answers that came while another was waited for.
  Ticket received_ = 0;
};

/// Throws the failure that an answer is, if it is one.
void check(const Message& answer);

}  // namespace inferrel::split
