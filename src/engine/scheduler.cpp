#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/out_of_memory.h"

namespace inferrel {
namespace {

/// Adds a place to a sorted list.
void add_checkpoint(std::vector<int64_t>& checkpoints, int64_t length) {
  const auto place = std::ranges::lower_bound(checkpoints, length);
  if (length > 0 && (place == checkpoints.end() || *place != length)) checkpoints.insert(place, length);
}

/// Each checkpoint costs memory, and a recurrent model a step too. The likeliest to be used are the end of the system
/// message, the latest turns, and the place from which the same prompt would be answered again.
std::vector<int64_t> choose_checkpoints(std::vector<int64_t> wanted, int64_t prompt, bool is_recurrent) {
  constexpr int64_t kLatestTurns = 3;
  constexpr int64_t kPeriod = 2048;
  constexpr int64_t kAsCheapAsOne = 8;
  std::erase_if(wanted, [&](int64_t length) { return length <= 1 || length >= prompt; });
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  if (std::ssize(wanted) > kLatestTurns + 1) wanted.erase(wanted.begin() + 1, wanted.end() - kLatestTurns);
  for (int64_t length = kPeriod; length < prompt; length += kPeriod) add_checkpoint(wanted, length);
  if (!is_recurrent) {
    add_checkpoint(wanted, prompt);
  } else if (prompt - (wanted.empty() ? 0 : wanted.back()) > kAsCheapAsOne) {
    add_checkpoint(wanted, prompt - 1);
  }
  return wanted;
}

}  // namespace

int64_t Scheduler::peak_bytes(const Sequence& sequence) const {
  return layout_.peak_bytes(std::ssize(sequence.tokens_), limits_.tokens, std::ssize(sequence.request_.source));
}

/// Whether all its tokens fit beside all of the running sequences'. If not, one would work only to give way halfway.
bool Scheduler::fits(const Sequence& sequence, int64_t cached) {
  int64_t bytes = peak_bytes(sequence);
  for (const auto& other : sequences_) bytes += other->state_ ? peak_bytes(*other) : 0;
  if (bytes <= pool_.budget()) return true;

  // Shared pages count once.
  held_pages_.clear();
  int64_t shared = 0;
  for (const auto& other : sequences_) {
    if (!other->state_) continue;
    for (const Page& page : other->state().pages(Part::full)) held_pages_.push_back(page.get());
    if (!other->request_.use_cache) continue;
    const int64_t common = std::ranges::mismatch(sequence.tokens_, other->tokens_).in1 - sequence.tokens_.begin();
    shared = std::max(shared, std::min({common, cached, other->evaluated()}) / kPageTokens);
  }
  std::ranges::sort(held_pages_);
  shared += std::ssize(std::ranges::unique(held_pages_));
  return bytes - shared * layout_.page_bytes(Part::full) <= pool_.budget();
}

/// Prompts that arrive together often start alike, and then only the first need evaluate that start.
bool Scheduler::waits_for_another(const Sequence& sequence, int64_t cached) {
  const auto usable = std::span(sequence.tokens_).first(sequence.first_output());
  return std::ranges::any_of(sequences_, [&](const std::shared_ptr<Sequence>& other) {
    if (!other->state_ || !other->request_.use_cache || other->is_generating()) return false;
    const int64_t common = std::ranges::mismatch(usable, other->request_.prompt).in1 - usable.begin();
    if (common < cached + kPageTokens || common <= other->evaluated()) return false;
    add_checkpoint(other->checkpoints_, common);
    return true;
  });
}

void Scheduler::start(Sequence& sequence, PrefixCache::Match match) {
  const Request& request = sequence.request_;
  if (request.use_cache) {
    sequence.checkpoints_ = choose_checkpoints(layout_.forgets() ? request.checkpoints : std::vector<int64_t>(),
                                               std::ssize(request.prompt), layout_.has(Part::recurrent));
    // Where two prompts have parted, a third may too.
    if (match.common >= match.usable + kPageTokens) add_checkpoint(sequence.checkpoints_, match.common);
    sequence.state_ = cache_.take(std::span(sequence.tokens_).first(sequence.first_output()));
  } else {
    sequence.checkpoints_.clear();
    sequence.state_.emplace(layout_, pool_);
  }
  if (sequence.generated().empty()) {
    sequence.cached_tokens_ = std::min(sequence.evaluated(), sequence.started_ ? sequence.cached_tokens() : INT64_MAX);
  }
  if (!sequence.started_) sequence.started_ = Sequence::Clock::now();
}

void Scheduler::admit() {
  int64_t running =
      std::ranges::count_if(sequences_, [](const auto& sequence) { return sequence->state_.has_value(); });
  for (const auto& sequence : sequences_) {
    if (running >= limits_.sequences) return;
    if (sequence->state_) continue;
    PrefixCache::Match match{0, 0};
    if (sequence->request_.use_cache) {
      match = cache_.match(std::span(sequence->tokens_).first(sequence->first_output()));
      if (cache_.is_on() && waits_for_another(*sequence, match.usable)) continue;
    }
    // Nobody overtakes a sequence that waits for memory.
    if (!fits(*sequence, match.usable)) return;
    sequence->guarded([&] { start(*sequence, match); });
    ++running;
  }
}

/// The most tokens that a turn can have, given what is left of the batch.
int64_t Scheduler::largest_chunk(const Sequence& sequence, const Turn& so_far, const Limits& left) const {
  const int64_t position = sequence.evaluated();
  const int64_t silent = sequence.first_output() - position;
  int64_t count = std::min({sequence.pending(), so_far.count + left.tokens, silent + so_far.outputs + left.outputs});
  // A recurrent state can be kept only between two steps.
  if (const auto next = std::ranges::upper_bound(sequence.checkpoints_, position);
      next != sequence.checkpoints_.end() && layout_.has(Part::recurrent)) {
    count = std::min(count, *next - position);
  }
  return count;
}

void Scheduler::share_out() {
  Limits left = limits_;
  const auto give = [&](Turn& turn, int64_t most) {
    const Sequence& sequence = *turn.sequence;
    const int64_t count = std::min(most, largest_chunk(sequence, turn, left));
    const int64_t outputs = std::max<int64_t>(0, sequence.evaluated() + count - sequence.first_output());
    left.tokens -= count - std::exchange(turn.count, count);
    left.outputs -= outputs - std::exchange(turn.outputs, outputs);
  };
  // The oldest can always have memory, so something moves even if all others wait for it.
  if (!turns_.empty()) give(turns_[0], 1);
  prompts_.clear();
  for (Turn& turn : turns_) turn.sequence->is_generating() ? give(turn, limits_.tokens) : prompts_.push_back(&turn);
  if (prompts_.empty()) return;

  // Streams wait for the whole batch. A quarter of it still keeps the device nearly busy.
  constexpr int64_t kSmallestChunk = 32;
  const auto streams_elsewhere = [](const auto& sequence) {
    return sequence->is_in_flight_ && sequence->is_generating();
  };
  if (prompts_.size() < turns_.size() || std::ranges::any_of(sequences_, streams_elsewhere))
    left.tokens = std::min(left.tokens, std::max(kSmallestChunk, limits_.tokens / 4));
  // The oldest is sure of half, and the shortest go next, so that neither a long prompt nor many short ones can block.
  give(*prompts_[0], prompts_[0]->count + ceil_div(left.tokens, 2));
  std::ranges::sort(prompts_, {}, [](const Turn* turn) { return std::pair(turn->sequence->pending(), turn); });
  for (Turn* turn : prompts_) give(*turn, limits_.tokens);
}

void Scheduler::set_aside(Sequence& sequence) {
  if (sequence.state_ && sequence.request_.use_cache && sequence.request_.cache_answer) {
    cache_.keep(sequence.tokens_, sequence.state(), true);
  }
  sequence.state_.reset();
}

bool Scheduler::make_room(const Turn& turn) {
  Sequence& sequence = *turn.sequence;
  auto youngest = sequences_.rbegin();
  while (!sequence.state().reserve(turn.count, std::ssize(sequence.request_.source))) {
    if (cache_.evict()) continue;
    if ((*youngest)->is_in_flight_) return false;
    if (youngest->get() != &sequence) {
      set_aside(**youngest++);
      continue;
    }
    if (std::any_of(++youngest, sequences_.rend(), [](const auto& older) { return older->state_.has_value(); })) {
      return false;
    }
    // Alone, and so short because its pages are strewn over many slabs, which a new start mends, or because the device
    // has less than the budget.
    sequence.state_.reset();
    pool_.trim();
    if (std::exchange(sequence.was_short_alone_, true)) throw OutOfMemory(pool_.refusal());
    return false;
  }
  return true;
}

/// A stream cannot go on before its last token has come back, so the streams are shared evenly among the batches.
void Scheduler::list_turns() {
  const auto is_stream = [](const auto& sequence) { return sequence->is_generating(); };
  int64_t places = ceil_div(std::ranges::count_if(sequences_, is_stream), limits_.batches);
  turns_.clear();
  for (const auto& sequence : sequences_) {
    if (!sequence->state_ || sequence->is_in_flight_) continue;
    if (sequence->is_suspect_) return turns_.assign(1, {sequence.get(), 0, 0});
    if (!is_stream(sequence) || places-- > 0) turns_.push_back({sequence.get(), 0, 0});
  }
}

std::span<Scheduler::Turn> Scheduler::plan() {
  admit();
  list_turns();
  share_out();
  for (Turn& turn : turns_) {
    bool has_room = false;
    if (turn.count > 0 && turn.sequence->state_) turn.sequence->guarded([&] { has_room = make_room(turn); });
    if (has_room) continue;
    // Else it would keep the others, who hold the memory, from their turns.
    if (turn.count > 0) turn.sequence->is_suspect_ = false;
    turn.count = 0;
  }
  std::erase_if(turns_, [](const Turn& turn) { return turn.count == 0; });
  return turns_;
}

bool Scheduler::extend(Turn& turn, int64_t count) {
  while (!turn.sequence->state().reserve_on_trial(turn.count + count, std::ssize(turn.sequence->request_.source))) {
    if (!cache_.evict()) return false;
  }
  turn.count += count;
  turn.outputs += count;
  return true;
}

void Scheduler::advance(const Turn& turn, int64_t wrong) {
  Sequence& sequence = *turn.sequence;
  SequenceState& state = sequence.state();
  const int64_t before = state.length();
  state.advance(turn.count, turn.count - wrong);
  // Others may share a prompt as soon as it is evaluated.
  if (sequence.request_.use_cache && before < std::ssize(sequence.request_.prompt)) {
    const auto next = std::ranges::upper_bound(sequence.checkpoints_, before);
    const bool is_checkpoint = next != sequence.checkpoints_.end() && *next <= state.length();
    if (is_checkpoint || !layout_.forgets()) cache_.keep(sequence.tokens_, state, is_checkpoint);
  }
  state.slide();
}

std::shared_ptr<Sequence> Scheduler::retire() {
  const auto done = std::ranges::find_if(sequences_, [](const auto& sequence) {
    return !sequence->is_in_flight_ && (sequence->cancelled_ || sequence->finish_ != Finish::running);
  });
  if (done == sequences_.end()) return nullptr;
  std::shared_ptr<Sequence> sequence = std::move(*done);
  sequences_.erase(done);
  if (sequence->finish_ == Finish::running) sequence->finish_ = Finish::stopped;
  if (sequence->finish_ != Finish::error) sequence->guarded([&] { set_aside(*sequence); });
  sequence->state_.reset();
  return sequence;
}

void Scheduler::release_memory() {
  while (cache_.evict()) continue;
  pool_.trim();
}

}  // namespace inferrel
