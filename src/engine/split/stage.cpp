#include "engine/split/stage.h"

#include <algorithm>

#include "base/out_of_memory.h"
#include "engine/split/fingerprint.h"
#include "engine/split/numbers.h"

namespace inferrel::split {

Stage::Loaded::Loaded(StageNetwork own, Device& device, Precision precision)
    : part(std::move(own)),
      free_before(device.free_memory()),
      program(device.load(part.network, precision)),
      weight_bytes(free_before - device.free_memory()),
      executor(program->executor(Entry::decode)),
      pages(part.network.states, *program, device) {}

void Stage::follow() {
  while (std::optional<Message> message = link_.receive()) pass(std::move(*message));
}

void Stage::pass(Message message) {
  if (!message.returns()) {
    // Sent first, so that all stages load at once.
    if (link_.position() + 1 < link_.size()) link_.send(message);
    try {
      obey(message);
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    return;
  }
  try {
    answer(message);
  } catch (const std::exception& error) {
    const bool is_short = dynamic_cast<const OutOfMemory*>(&error) || dynamic_cast<const std::bad_alloc*>(&error);
    message = {.kind = is_short ? Message::shortage : Message::failure,
               .text = str("rank {} ({}): {}", link_.position(), device_.name(), error.what())};
  }
  link_.send(std::move(message));
}

void Stage::obey(const Message& message) {
  NumberReader numbers(message.numbers);
  if (message.kind == Message::unload) {
    loaded_.reset();
    failure_ = nullptr;
  } else if (message.kind == Message::load) {
    if (fingerprint(whole_()) != message.text) {
      fail("its model differs from rank 0's; give every rank the same file, adapters and flags");
    }
    const auto precision = static_cast<Precision>(numbers.next());
    const std::span<const int64_t> cuts = numbers.list();
    loaded_ =
        std::make_unique<Loaded>(cut_stage(whole_(), {cuts.begin(), cuts.end()}, link_.position()), device_, precision);
  } else if (loaded_) {
    const int64_t first = numbers.next();
    const int64_t second = numbers.next();
    message.kind == Message::copy ? loaded_->pages.copy(first, second) : loaded_->pages.release(first, second);
  }
}

void Stage::answer(Message& message) {
  if (message.kind == Message::failure || message.kind == Message::shortage) return;
  if (failure_) std::rethrow_exception(failure_);
  if (message.kind == Message::survey) {
    message.numbers.push_back(device_.free_memory());
    message.text += device_.name() + '\n';
  } else {
    message.kind == Message::report ? report(message) : evaluate(message);
  }
}

void Stage::report(Message& message) const {
  const auto& [network, whole_states] = loaded_->part;
  const BatchAdvice advice = program().advice();
  const int64_t free = device_.free_memory();
  std::vector<int64_t>& numbers = message.numbers;
  numbers.insert(numbers.end(), {loaded_->weight_bytes, free - std::min(advice.working_memory, free / 2), advice.tokens,
                                 2 * std::ssize(whole_states)});
  for (size_t state = 0; state < whole_states.size(); ++state) {
    numbers.insert(numbers.end(), {whole_states[state], program().page_bytes(network.states[state])});
  }
}

void Stage::evaluate(Message& message) {
  std::vector<Segment> segments;
  std::vector<SequenceState> states;
  for (NumberReader numbers(message.numbers); !numbers.is_done();) {
    const Segment& segment = segments.emplace_back(Segment{numbers.next(), numbers.next(), numbers.next()});
    std::array<std::span<const int64_t>, Part::kAll.size()> addresses;
    for (std::span<const int64_t>& part : addresses) part = numbers.list();
    states.push_back(loaded_->pages.state_at(segment.position, addresses));
  }
  for (size_t index = 0; index < segments.size(); ++index) segments[index].state = states[index].tables();
  const Rows rows = loaded_->executor->run({.segments = segments, .vectors = message.values});
  message.values.resize(rows.count * rows.width);
  for (int64_t row = 0; row < rows.count; ++row) std::ranges::copy(rows[row], &message.values[row * rows.width]);
  // The leader knows the segments.
  if (link_.position() + 1 == link_.size()) message.numbers.clear();
}

}  // namespace inferrel::split
