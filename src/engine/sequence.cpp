#include "engine/sequence.h"

#include <algorithm>

namespace inferrel {

Sequence::Sequence(Request request, int64_t context_length)
    : request_(std::move(request)),
      final_length_(
          std::min(context_length, std::ssize(request_.prompt) + std::min(request_.max_tokens, context_length))),
      tokens_(request_.prompt) {
  tokens_.reserve(final_length_);
}

void Sequence::check() const {
  if (finish_ == Finish::error) std::rethrow_exception(error_);
}

int64_t Sequence::first_output() const {
  const int64_t last = std::ssize(tokens_) - 1;
  return request_.on_logits ? std::clamp<int64_t>(request_.first_logits, 0, last) : last;
}

void Sequence::accept(const Rows& logits, Sampler& sampler) {
  for (int64_t row = 0; request_.on_logits && row < logits.count; ++row) {
    const int64_t position = evaluated() - logits.count + row;
    if (position < request_.first_logits) continue;
    request_.first_logits = position + 1;  // so that a sequence which starts again repeats none
    request_.on_logits(position, logits[row]);
  }
  if (pending() > 0) return;
  const auto is_full = [&] { return std::ssize(tokens_) >= final_length_; };
  if (is_full()) {
    finish_ = Finish::length;
    return;
  }
  const Token token = sampler.sample(request_.sampling, tokens_, logits[logits.count - 1]);
  tokens_.push_back(token);
  if (std::ranges::find(request_.end_tokens, token) != request_.end_tokens.end()) {
    finish_ = Finish::end_token;
  } else if (request_.on_token && !request_.on_token(token)) {
    finish_ = Finish::stopped;
  } else if (is_full()) {
    finish_ = Finish::length;
  }
}

}  // namespace inferrel
