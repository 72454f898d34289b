#include "engine/unmasker.h"

#include <algorithm>
#include <numeric>

namespace inferrel {
namespace {

void check(const Request& request, const UnmaskingOptions& options, const Model& model) {
  if (request.constraint) fail("a diffusion model does not write in order, so it cannot keep to a schema or a grammar");
  if (request.prompt.empty()) fail("the prompt has no tokens; give some text");
  if (options.steps < 0 || options.block_length < 1) fail("give a positive number of steps and length of a block");
  if (request.max_tokens > model.context_length() - std::ssize(request.prompt)) {
    fail("a prompt of {} tokens and an answer of {} do not fit the model's context of {}; shorten one",
         request.prompt.size(), request.max_tokens, model.context_length());
  }
  request.sampling.validate(model.network().vocabulary);
}

}  // namespace

Unmasker::Unmasker(const Model& model) : model_(model) {
  require(model.definition(), &Capabilities::unmask);
  executor_ = model.program().executor(Entry::decode);
}

Token Unmasker::mask() const {
  constexpr std::string_view kKey = "tokenizer.ggml.mask_token_id";
  const int64_t token = model_.definition().checkpoint.metadata.integer(kKey);
  if (token < 0 || token >= model_.network().vocabulary)
    fail("the model's mask token, {}, is outside its vocabulary; correct it", token);
  return static_cast<Token>(token);
}

Rows Unmasker::logits(std::span<const Token> tokens, int64_t outputs) {
  model_.check_tokens(tokens);
  if (tokens.empty() || std::ssize(tokens) > model_.context_length())
    fail("the text has {} tokens; give from 1 to {}", tokens.size(), model_.context_length());
  const Segment whole{.count = std::ssize(tokens), .outputs = outputs};
  return executor_->run({.segments = {&whole, 1}, .tokens = tokens});
}

void Unmasker::fill_likeliest(std::vector<Token>& text, std::vector<int64_t>& masked, int64_t count,
                              const SamplingOptions& sampling) {
  struct Guess {
    int64_t place;
    Token token;
    double logprob;
  };
  // A model that began as a predictor of next tokens still gives each token's logits at the place before it.
  const int64_t shift = model_.definition().checkpoint.metadata.flag("diffusion.shift_logits", true) ? 1 : 0;
  const int64_t first = masked.front();
  const Rows rows = logits(text, std::ssize(text) - first + shift);
  std::vector<Guess> guesses;
  for (const int64_t place : masked) {
    const std::span<float> row = rows[place - first];
    const Token token = sampler_.sample(sampling, std::span(text).first(place), row);
    guesses.push_back({place, token, logprobs_of(row, token, 0).logprob});
  }
  std::ranges::stable_sort(guesses, std::greater(), &Guess::logprob);
  for (const Guess& guess : std::span(guesses).first(count)) {
    text[guess.place] = guess.token;
    std::erase(masked, guess.place);
  }
}

Unmasker::Outcome Unmasker::generate(const Request& request, const UnmaskingOptions& options) {
  check(request, options, model_);
  const int64_t start = std::ssize(request.prompt);
  const int64_t length = request.max_tokens;
  const int64_t steps = options.steps == 0 ? length : std::min(options.steps, length);
  std::vector<Token> text = request.prompt;
  text.resize(start + length, mask());
  SamplingOptions sampling = request.sampling;
  sampling.logit_bias[mask()] = -std::numeric_limits<float>::infinity();

  Outcome outcome;
  bool is_running = true;
  const auto hand_over_before = [&](int64_t place) {
    while (is_running && start + outcome.tokens < place) {
      const Token token = text[start + outcome.tokens++];
      is_running = std::ranges::count(request.end_tokens, token) == 0 && (!request.on_token || request.on_token(token));
    }
  };
  for (int64_t begin = 0, end = 0; begin < length && is_running; begin = end) {
    end = begin + std::min(options.block_length, length - begin);
    std::vector<int64_t> masked(end - begin);
    std::iota(masked.begin(), masked.end(), start + begin);
    for (int64_t left = std::max<int64_t>(1, steps * end / length - steps * begin / length); left > 0; --left) {
      if (options.is_cancelled && options.is_cancelled()) is_running = false;
      if (!is_running) break;
      // A place that is not filled gets a new draw in the next step.
      sampling.seed = request.sampling.seed ^ static_cast<uint64_t>(outcome.steps++) << 32;
      fill_likeliest(text, masked, (std::ssize(masked) + left - 1) / left, sampling);
      hand_over_before(masked.empty() ? start + end : masked.front());
    }
  }
  if (request.on_finish) request.on_finish();
  outcome.is_cut_short = is_running;
  return outcome;
}

}  // namespace inferrel
