#include "engine/stepper.h"

#include <algorithm>
#include <utility>

#include "engine/cache_identity.h"

namespace inferrel {
namespace {

Scheduler::Limits batch_limits(const Model& model, const ContextOptions& options, const Pipeline& decoder) {
  // A row of logits can take a megabyte, so a batch of them would outweigh all other buffers.
  constexpr int64_t kLogits = 8 << 20;
  const int64_t outputs = std::max({int64_t{16}, options.parallel, kLogits / model.network().vocabulary});
  return {options.batch.value_or(1), outputs, options.parallel, decoder.depth()};
}

std::unique_ptr<CacheFolder> open_folder(const Model& model, const ContextOptions& options) {
  if (options.cache_folder.empty() || model.has_encoder()) return nullptr;
  return std::make_unique<CacheFolder>(options.cache_folder, options.cache_folder_bytes, cache_identity(model));
}

std::span<const Token> draft_of(const std::unique_ptr<Speculation>& speculation) {
  return speculation ? speculation->draft : std::span<const Token>();
}

}  // namespace

Stepper::Stepper(const Model& model, const ContextOptions& options, std::unique_ptr<Context> draft_context)
    : layout_(model.network().states, model.program()),
      decoder_(as_pipeline(model.program().executor(Entry::decode))),
      encoder_(model.has_encoder() ? model.program().executor(Entry::encode) : nullptr),
      pool_(model.device(), options.memory),
      cache_(layout_, pool_, options.cache_memory.value_or(0), open_folder(model, options)),
      scheduler_(layout_, pool_, cache_, batch_limits(model, options, *decoder_)),
      flights_(decoder_->depth()) {
  if (options.draft_length == 0) return;
  speculator_.emplace(Speculator::Options{std::min(options.draft_length, kLongestDraft), model.network().vocabulary,
                                          layout_.has(Part::recurrent)},
                      std::move(draft_context));
}

Stepper::~Stepper() {
  // Callers may keep a sequence for longer than its callbacks' targets, and than the pool that its pages return to.
  for (const auto& sequence : scheduler_.sequences()) sequence->request_.on_finish = nullptr;
  cancel_all();
  while (in_flight_ > 0) land();
  retire();
  while (save(true)) continue;
}

bool Stepper::save(bool wait) {
  try {
    return cache_.save(wait);
  } catch (const std::exception&) {
    return false;  // the cache is only a cache
  }
}

void Stepper::add(std::shared_ptr<Sequence> sequence) {
  sequence->id_ = added_++;
  scheduler_.add(std::move(sequence));
}

void Stepper::cancel_all() {
  for (const auto& sequence : scheduler_.sequences()) sequence->cancel();
}

void Stepper::retire() {
  while (const std::shared_ptr<Sequence> sequence = scheduler_.retire()) {
    sequence->ended_ = Sequence::Clock::now();
    sequence->speculation_.reset();
    if (speculator_ && sequence->request_.use_cache) speculator_->remember(sequence->generated());
    total_ += sequence->usage();
    ++finished_;
    sequence->conclude();
  }
}

/// False if the batch is not one of generating sequences alone. With a prompt in it, it has no time to spare.
bool Stepper::add_drafts(std::span<Turn> turns) {
  const auto is_plain = [](const Turn& turn) { return turn.sequence->is_generating() && !turn.sequence->is_suspect_; };
  if (!speculator_ || !std::ranges::all_of(turns, is_plain)) return false;
  int64_t rows = 0;
  speculations_.clear();
  for (const auto& [sequence, count, outputs] : turns) {
    rows += count;
    if (!sequence->speculation_) {
      sequence->speculation_ = std::make_unique<Speculation>(sequence->request_, sequence->tokens_);
    }
    // A recurrent state that has fallen behind catches up first, or it might never.
    const bool may = sequence->may_speculate_ && sequence->pending() == 1;
    sequence->speculation_->room = may ? sequence->final_length_ - std::ssize(sequence->tokens_) - 1 : 0;
    speculations_.push_back(sequence->speculation_.get());
  }
  const Scheduler::Limits& limits = scheduler_.limits();
  speculator_->propose(speculations_, rows, std::min(limits.tokens - rows, limits.outputs - std::ssize(turns)));
  for (Turn& turn : turns) {
    std::vector<Token>& draft = turn.sequence->speculation_->draft;
    if (!draft.empty() && !scheduler_.extend(turn, std::ssize(draft))) draft.clear();
  }
  return true;
}

void Stepper::encode_sources(std::span<const Turn> turns) {
  segments_.clear();
  tokens_.clear();
  for (const auto& [sequence, count, outputs] : turns) {
    if (sequence->evaluated() > 0) continue;
    const std::vector<Token>& source = sequence->request_.source;
    // A source cannot be cut, but many at once would take working memory without bound.
    if (!segments_.empty() && std::ssize(tokens_) + std::ssize(source) > scheduler_.limits().tokens) {
      encoder_->run({segments_, tokens_});
      segments_.clear();
      tokens_.clear();
    }
    segments_.push_back({.count = std::ssize(source), .state = sequence->state().tables()});
    tokens_.insert(tokens_.end(), source.begin(), source.end());
  }
  if (!segments_.empty()) encoder_->run({segments_, tokens_});
}

Batch Stepper::gather(std::span<const Turn> turns) {
  segments_.clear();
  tokens_.clear();
  int64_t shortlist = 0;
  bool needs_whole_rows = false;
  for (const auto& [sequence, count, outputs] : turns) {
    const int64_t position = sequence->evaluated();
    segments_.push_back({count, position, outputs, std::ssize(sequence->request_.source), sequence->state().tables()});
    const std::span<const Token> draft = draft_of(sequence->speculation_);
    const auto known = std::span(sequence->tokens_).subspan(position, count - draft.size());
    tokens_.insert(tokens_.end(), known.begin(), known.end());
    tokens_.insert(tokens_.end(), draft.begin(), draft.end());
    if (outputs == 0) continue;
    const int64_t wanted = sequence->shortlist();
    shortlist = std::max(shortlist, wanted);
    needs_whole_rows |= wanted == 0;
  }
  return {.segments = segments_, .tokens = tokens_, .shortlist = needs_whole_rows ? 0 : shortlist};
}

/// A guess is only ever compared with the token that was sampled without it, so it cannot change the output.
void Stepper::absorb(const Turn& turn, const Rows& logits, std::span<const Token> ids) {
  Sequence& sequence = *turn.sequence;
  const std::span<const Token> draft = draft_of(sequence.speculation_);
  const int64_t guessed = std::ssize(draft);
  if (sequence.cancelled_) return scheduler_.advance(turn, guessed);
  const int64_t first = sequence.evaluated() + turn.count - turn.outputs;
  int64_t right = 0;
  try {
    for (int64_t row = 0; row < turn.outputs; ++row) {
      if (guessed > 0 && row > 0) {
        if (sequence.finish_ != Finish::running || sequence.tokens_.back() != draft[row - 1]) break;
        ++right;
      }
      sequence.accept(first + row, logits[row], ids.empty() ? ids : ids.subspan(row * logits.width, logits.width),
                      sampler_);
    }
  } catch (const NotFinite&) {
    recover_from_nan(sequence, guessed > 0);
    return;
  }
  sequence.drafted_ += guessed;
  sequence.accepted_ += right;
  if (!layout_.has(Part::recurrent)) sequence.is_suspect_ = false;
  scheduler_.advance(turn, guessed - right);
}

/// NaN spreads to earlier tokens of its batch, so it may have come from a wrong guess or from another's cached prompt.
void Stepper::recover_from_nan(Sequence& sequence, bool had_draft) {
  const bool may_be_innocent = had_draft || (sequence.request_.use_cache && sequence.cached_tokens_ > 0);
  sequence.state_.reset();
  if (sequence.request_.use_cache) cache_.forget(sequence.tokens_);
  sequence.request_.use_cache = false;
  sequence.may_speculate_ = false;
  if (!may_be_innocent) throw NotFinite();
}

/// Each sequence tries again in a batch of its own, with all the memory that the cache held. Only those fail that fail
/// then too.
void Stepper::recover_from_failure(std::span<const Turn> turns, const std::exception_ptr& error) {
  for (const Turn& turn : turns) {
    Sequence& sequence = *turn.sequence;
    // Keys and values are simply written again, but a recurrent state may have moved on halfway.
    if (layout_.has(Part::recurrent)) sequence.state_.reset();
    if (std::exchange(sequence.is_suspect_, true)) sequence.end_with(error);
  }
  scheduler_.release_memory();
}

void Stepper::release(std::span<const Turn> turns) {
  for (const Turn& turn : turns) {
    turn.sequence->is_in_flight_ = false;
    if (turn.sequence->speculation_) turn.sequence->speculation_->draft.clear();
  }
}

/// False if no batch was started.
bool Stepper::launch() {
  const std::span<Turn> turns = scheduler_.plan();
  if (turns.empty()) return false;
  try {
    Flight& flight = flights_[in_flight_];
    flight.start = add_drafts(turns) ? std::optional(Sequence::Clock::now()) : std::nullopt;
    flight.turns.assign(turns.begin(), turns.end());
    if (encoder_) encode_sources(turns);
    decoder_->start(gather(turns));
    flight.rows = std::ssize(tokens_);
  } catch (...) {
    recover_from_failure(turns, std::current_exception());
    release(turns);
    return false;
  }
  for (const Turn& turn : turns) turn.sequence->is_in_flight_ = true;
  ++in_flight_;
  return true;
}

void Stepper::land() {
  const auto& [turns, start, rows] = flights_.front();
  try {
    Rows logits = decoder_->finish();
    if (start && speculator_) {
      const std::chrono::duration<double> time = Sequence::Clock::now() - *start;
      speculator_->observe_step(std::ssize(turns), rows, time.count());
    }
    std::span<const Token> ids = decoder_->shortlisted();
    for (const Turn& turn : turns) {
      turn.sequence->guarded([&] { absorb(turn, logits, ids); });
      logits.data = logits.row(turn.outputs);
      if (!ids.empty()) ids = ids.subspan(turn.outputs * logits.width);
    }
    ++steps_;
  } catch (...) {
    recover_from_failure(turns, std::current_exception());
  }
  release(turns);
  std::ranges::rotate(flights_, flights_.begin() + 1);
  --in_flight_;
}

bool Stepper::step() {
  retire();
  while (in_flight_ < flights_.size() && launch()) retire();
  if (in_flight_ > 0) land();
  retire();
  save(false);
  return !scheduler_.sequences().empty();
}

void Stepper::report(ContextStatus& status) const {
  status.running.clear();
  for (const auto& sequence : scheduler_.sequences()) {
    if (!sequence->state_) continue;
    status.running.push_back({sequence->id_, std::ssize(sequence->request_.prompt), sequence->evaluated(),
                              std::ssize(sequence->generated())});
  }
  status.waiting = std::ssize(scheduler_.sequences()) - std::ssize(status.running);
  status.finished = finished_;
  status.total = total_;
  status.steps = steps_;
  status.state_bytes = pool_.budget() - pool_.free_bytes();
  status.state_budget = pool_.budget();
}

}  // namespace inferrel
