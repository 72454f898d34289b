#include "engine/split/leader.h"

#include "base/out_of_memory.h"
#include "engine/split/fingerprint.h"

namespace inferrel::split {

Leader::Leader(std::shared_ptr<Link> link, std::shared_ptr<Device> device)
    : link_(std::move(link)),
      device_(std::move(device)),
      stage_(*link_, *device_, [this]() -> const Network& { return *network_; }) {}

void Leader::load(const Network& network, const Cuts& cuts, Precision precision) {
  network_ = &network;
  link_->show(network);
  Message order{Message::load, {static_cast<int64_t>(precision), std::ssize(cuts)}, {}, fingerprint(network)};
  for (const int64_t cut : cuts) order.numbers.push_back(cut);
  post(std::move(order));
}

Leader::Ticket Leader::post(Message message) {
  const std::scoped_lock lock(posting_);
  const bool returns = message.returns();
  stage_.pass(std::move(message));
  return returns ? posted_++ : kNone;
}

Message Leader::take(Ticket ticket) {
  const std::scoped_lock lock(taking_);
  while (received_ <= ticket) {
    std::optional<Message> answer = link_->receive();
    if (!answer) fail("rank {} has left before the work was done; see its own message", stages() - 1);
    early_.emplace(received_++, std::move(*answer));
  }
  return std::move(early_.extract(ticket).mapped());
}

Message Leader::ask(Message::Kind kind) {
  Message answer = take(post({kind}));
  check(answer);
  return answer;
}

void check(const Message& answer) {
  if (answer.kind == Message::shortage) throw OutOfMemory(answer.text);
  if (answer.kind == Message::failure) throw Error(answer.text);
}

}  // namespace inferrel::split
