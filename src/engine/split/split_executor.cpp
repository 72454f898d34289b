#include "engine/split/split_executor.h"

#include <algorithm>
#include <deque>
#include <utility>

namespace inferrel::split {
namespace {

class SplitExecutor final : public Pipeline {
 public:
  SplitExecutor(Leader& leader, std::span<const StateSpec> states, int64_t stage_batch)
      : leader_(leader), head_(leader.program().executor(kHeadEntry)), stage_batch_(stage_batch) {
    first_state_.fill(kNone);
    for (int state = static_cast<int>(states.size()) - 1; state >= 0; --state) {
      first_state_[part_of(states[state])] = state;
    }
    // Without states, each token looks at the whole of its text.
    may_cut_ = !states.empty();
  }

  int depth() const override { return leader_.stages(); }
  std::span<const Token> shortlisted() const override { return head_->shortlisted(); }

  void start(const Batch& batch) override {
    Flight flight{.shortlist = batch.shortlist};
    const int64_t size = piece_size(std::ssize(batch.tokens));
    Message piece{Message::batch};
    std::span<const Token> tokens = batch.tokens;
    for (const Segment& segment : batch.segments) {
      flight.segments.push_back({segment.count, segment.position, segment.outputs});
      for (int64_t done = 0; done < segment.count;) {
        const int64_t count = std::min(segment.count - done, size - std::ssize(piece.values));
        describe(segment, done, count, piece.numbers);
        for (const Token token : tokens.first(count)) piece.values.push_back(static_cast<float>(token));
        tokens = tokens.subspan(count);
        done += count;
        if (std::ssize(piece.values) < size && !tokens.empty()) continue;
        flight.tickets.push_back(leader_.post(std::exchange(piece, {Message::batch})));
      }
    }
    flights_.push_back(std::move(flight));
  }

  Rows finish() override {
    const Flight flight = std::move(flights_.front());
    flights_.pop_front();
    std::vector<Message> answers;
    answers.reserve(flight.tickets.size());
    for (const Leader::Ticket ticket : flight.tickets) answers.push_back(leader_.take(ticket));
    results_.clear();
    for (const Message& answer : answers) {
      check(answer);
      results_.insert(results_.end(), answer.values.begin(), answer.values.end());
    }
    return head_->run({.segments = flight.segments, .vectors = results_, .shortlist = flight.shortlist});
  }

 private:
  struct Flight {
    std::vector<Segment> segments{};
    std::vector<Leader::Ticket> tickets{};
    int64_t shortlist = 0;
  };

  /// A batch goes in pieces, so that all stages work on one prompt at once. Each stage but one waits for the first
  /// piece, which argues for small ones, and each piece reads all the weights, which argues for large ones.
  int64_t piece_size(int64_t tokens) const {
    constexpr int64_t kPiecesForEachWait = 8;
    if (!may_cut_) return tokens;
    const int64_t wanted = round_up(tokens / (kPiecesForEachWait * (leader_.stages() - 1)), 16);
    return std::clamp(wanted, std::max<int64_t>(1, stage_batch_ / 16), stage_batch_);
  }

  /// Adds the `count` rows of a segment that follow its first `done`.
  void describe(const Segment& segment, int64_t done, int64_t count, std::vector<int64_t>& numbers) const {
    const int64_t later = segment.count - done - count;
    numbers.insert(numbers.end(),
                   {count, segment.position + done, std::clamp<int64_t>(segment.outputs - later, 0, count)});
    // The first state of a part starts where its page does.
    for (const int state : first_state_) {
      const std::span<std::byte* const> pages = state == kNone ? std::span<std::byte* const>() : segment.state[state];
      numbers.push_back(std::ssize(pages));
      for (const std::byte* page : pages) numbers.push_back(reinterpret_cast<intptr_t>(page));
    }
  }

  Leader& leader_;
  std::unique_ptr<Executor> head_;
  int64_t stage_batch_;
  bool may_cut_;
  std::array<int, Part::kAll.size()> first_state_{};
  std::deque<Flight> flights_;
  std::vector<float> results_;
};

}  // namespace

std::unique_ptr<Pipeline> make_executor(Leader& leader, std::span<const StateSpec> states, int64_t stage_batch) {
  return std::make_unique<SplitExecutor>(leader, states, stage_batch);
}

}  // namespace inferrel::split
