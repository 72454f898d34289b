#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

namespace inferrel {

Scheduler::Scheduler(const StateLayout& layout, Device& device, int64_t memory, Limits limits)
    : layout_(layout), limits_(limits), pool_(device, memory) {}

Scheduler::~Scheduler() {
  // Callers may keep a sequence for longer than the pool that its pages return to.
  for (const auto& sequence : sequences_) {
    sequence->state_.reset();
    if (sequence->finish_ == Finish::running) sequence->finish_ = Finish::stopped;
  }
}

/// Starts a sequence only if its whole prompt fits: one that had to give way halfway would have worked for nothing.
bool Scheduler::admit(Sequence& sequence) {
  const Request& request = sequence.request_;
  const int64_t length = std::ssize(sequence.tokens_);
  const auto bytes_for = [&](int64_t tokens) {
    return layout_.peak_bytes(tokens, limits_.tokens, std::ssize(request.source));
  };
  std::optional<SequenceState> cached;
  if (request.use_cache) cached = cache_.take(std::span(sequence.tokens_).first(sequence.first_output()));
  const int64_t needed = bytes_for(length) - (cached ? bytes_for(cached->length()) : 0);
  while (needed > pool_.free_bytes()) {
    if (cache_.evict()) continue;
    if (cached) {
      // It may be the only copy, and the sequence will ask again.
      std::vector<Token> tokens(sequence.tokens_.begin(), sequence.tokens_.begin() + cached->length());
      cache_.keep(std::move(tokens), *std::move(cached));
    }
    return false;
  }
  sequence.state_ = cached ? *std::move(cached) : SequenceState(layout_, pool_);
  if (sequence.generated().empty()) sequence.cached_tokens_ = sequence.evaluated();
  return true;
}

bool Scheduler::make_room(size_t index, int64_t count) {
  Sequence& sequence = *sequences_[index];
  for (size_t youngest = sequences_.size() - 1;
       !sequence.state().reserve(count, std::ssize(sequence.request_.source));) {
    if (cache_.evict()) continue;
    if (youngest > index) {
      sequences_[youngest--]->state_.reset();
      continue;
    }
    if (index == 0) {
      // Alone, and so short only because its pages are strewn over many slabs. A new start packs them.
      sequence.state_.reset();
      pool_.trim();
    }
    return false;
  }
  return true;
}

std::span<const Scheduler::Turn> Scheduler::plan() {
  const auto is_generating = [](const std::shared_ptr<Sequence>& sequence) {
    return sequence->state_ && sequence->pending() == 1;
  };
  Limits left = limits_;
  int64_t promised = std::ranges::count_if(sequences_, is_generating);
  bool admitting = true;
  turns_.clear();
  for (size_t index = 0; index < sequences_.size() && left.tokens > 0 && left.outputs > 0; ++index) {
    Sequence& sequence = *sequences_[index];
    const bool generating = is_generating(sequences_[index]);
    promised -= generating ? 1 : 0;
    // The oldest always moves, so that prompts get through however many sequences generate.
    const int64_t held_back = generating ? 0 : promised;
    const Limits share{std::max<int64_t>(left.tokens - held_back, index == 0),
                       std::max<int64_t>(left.outputs - held_back, index == 0)};
    if (share.tokens == 0 || share.outputs == 0) continue;
    sequence.guarded([&] {
      // Nobody overtakes a sequence that waits for memory.
      if (!sequence.state_) admitting = admitting && admit(sequence);
      if (!sequence.state_) return;
      const int64_t silent = std::max<int64_t>(0, sequence.first_output() - sequence.evaluated());
      const int64_t count = std::min({sequence.pending(), share.tokens, silent + share.outputs});
      if (!make_room(index, count)) {
        admitting = false;
        return;
      }
      const Turn& turn = turns_.emplace_back(Turn{&sequence, count, std::max<int64_t>(0, count - silent)});
      left = {left.tokens - turn.count, left.outputs - turn.outputs};
    });
  }
  return turns_;
}

void Scheduler::retire() {
  for (size_t index = 0; index < sequences_.size();) {
    const std::shared_ptr<Sequence> sequence = sequences_[index];
    if (sequence->cancelled_ && sequence->finish_ == Finish::running) sequence->finish_ = Finish::stopped;
    if (sequence->finish_ == Finish::running) {
      ++index;
      continue;
    }
    sequences_.erase(sequences_.begin() + index);
    const auto evaluated = std::span(sequence->tokens_).first(sequence->evaluated());
    std::optional<SequenceState> state = std::exchange(sequence->state_, std::nullopt);
    if (state && sequence->request_.use_cache && sequence->finish_ != Finish::error) {
      cache_.keep({evaluated.begin(), evaluated.end()}, *std::move(state));
    }
    if (sequence->request_.on_finish) sequence->guarded(sequence->request_.on_finish);
  }
}

}  // namespace inferrel
