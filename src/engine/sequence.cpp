#include "engine/sequence.h"

#include <algorithm>
#include <cmath>

namespace inferrel {

Sequence::Sequence(Request request, int64_t context_length)
    : request_(std::move(request)),
      final_length_(
          std::min(context_length, std::ssize(request_.prompt) + std::min(request_.max_tokens, context_length))),
      tokens_(request_.prompt),
      scored_(request_.prompt_logprobs ? 1 : std::ssize(tokens_)) {
  tokens_.reserve(final_length_);
}

void Sequence::check() const {
  if (finish_ == Finish::error) std::rethrow_exception(error_);
}

Usage Sequence::usage() const {
  const Clock::time_point end = ended_.value_or(Clock::now());
  const Clock::time_point start = started_.value_or(end);
  const Clock::time_point first_token = first_token_.value_or(end);
  const auto seconds = [](std::chrono::duration<double> time) { return time.count(); };
  return {.prompt_tokens = std::ssize(request_.prompt) + std::ssize(request_.source),
          .cached_tokens = cached_tokens_,
          .generated_tokens = std::ssize(generated()),
          .drafted_tokens = drafted_,
          .accepted_tokens = accepted_,
          .queue_seconds = seconds(start - submitted_),
          .prompt_seconds = seconds(first_token - start),
          .generation_seconds = seconds(end - first_token)};
}

int64_t Sequence::first_output() const {
  int64_t first = std::ssize(tokens_) - 1;
  if (request_.on_logits) first = std::clamp<int64_t>(request_.first_logits, 0, first);
  return request_.on_logprobs ? std::min(first, scored_ - 1) : first;
}

int64_t Sequence::shortlist() const {
  return request_.on_logits || request_.on_logprobs || request_.constraint ? 0 : request_.sampling.shortlist();
}

/// The positions move on so that a sequence which starts again repeats none.
void Sequence::show(int64_t position, std::span<const float> logits, std::optional<Token> next) {
  if (request_.on_logits && position >= request_.first_logits) {
    request_.first_logits = position + 1;
    request_.on_logits(position, logits);
  }
  if (request_.on_logprobs && next && position + 1 >= scored_) {
    const TokenLogprobs scores = logprobs_of(logits, *next, request_.top_logprobs);
    scored_ = position + 2;
    request_.on_logprobs(position + 1, scores);
  }
}

void Sequence::accept(int64_t position, std::span<float> logits, std::span<const Token> ids, Sampler& sampler) {
  const int64_t length = std::ssize(tokens_);
  if (position + 1 < length) return show(position, logits, tokens_[position + 1]);
  if (length >= final_length_) {
    // Nothing is sampled, but the cache must not keep a bad state.
    if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) throw NotFinite();
    show(position, logits, std::nullopt);
    finish_ = Finish::length;
    return;
  }
  if (!ids.empty()) return append(sampler.sample_shortlist(request_.sampling, length, logits, ids));
  if (request_.on_logits || request_.on_logprobs) unchanged_logits_.assign(logits.begin(), logits.end());
  const Token token = sampler.sample(request_.sampling, tokens_, logits, request_.constraint.get());
  if (request_.constraint) request_.constraint->accept(token);
  show(position, unchanged_logits_, token);
  append(token);
}

void Sequence::append(Token token) {
  if (!first_token_) first_token_ = Clock::now();
  tokens_.push_back(token);
  is_suspect_ = was_short_alone_ = false;
  if (std::ranges::find(request_.end_tokens, token) != request_.end_tokens.end()) {
    finish_ = Finish::end_token;
  } else if (request_.on_token && !request_.on_token(token)) {
    finish_ = Finish::stopped;
  } else if (std::ssize(tokens_) >= final_length_) {
    finish_ = Finish::length;
  }
}

void Sequence::conclude() {
  if (request_.on_finish) guarded(request_.on_finish);
  // They may hold what holds the sequence.
  request_.on_token = nullptr;
  request_.on_logits = nullptr;
  request_.on_logprobs = nullptr;
  request_.on_finish = nullptr;
  request_.constraint.reset();
  retired_ = true;
  retired_.notify_all();
}

}  // namespace inferrel
