#include "engine/context.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/pages.h"

namespace inferrel {
namespace {

StateLayout layout_to_generate(const Model& model) {
  require(model.definition(), &Capabilities::generate);
  return {model.network().states, model.program()};
}

int64_t memory_for_states(const Model& model) {
  const int64_t free = model.device().free_memory();
  return free - std::min(model.program().advice().working_memory, free / 2);
}

int64_t fitted_length(const Model& model, const StateLayout& layout, const ContextOptions& options, int64_t batch,
                      int64_t memory) {
  const auto bytes_for = [&](int64_t length) { return layout.peak_bytes(length, batch, length); };
  int64_t length = options.length == 0 ? model.context_length() : checked_size("context length", options.length);
  if (length > model.network().max_positions) {
    fail("a context of {} tokens is more than the {} positions that this model has; ask for less with -c", length,
         model.network().max_positions);
  }
  if (const int64_t limit = model.definition().short_context; limit != 0 && length > limit) {
    fail("the model was loaded for contexts of up to {} tokens; give the length {} when loading it", limit, length);
  }
  while (options.length == 0 && length > kPageTokens && bytes_for(length) > memory) {
    length = (length - 1) / kPageTokens * kPageTokens;
  }
  if (bytes_for(length) > memory) {
    fail("a context of {} tokens needs {} of memory, and {} is free; ask for less with -c", length,
         format_bytes(bytes_for(length)), format_bytes(memory));
  }
  return length;
}

int64_t checked_batch(int64_t batch) {
  if (batch < 1) fail("a batch of {} tokens can do nothing; give 1 or more", batch);
  return batch;
}

Scheduler::Limits batch_limits(const Model& model, int64_t batch) {
  // A row of logits can take a megabyte, so a batch of them would outweigh all other buffers.
  constexpr int64_t kLogits = 8 << 20;
  return {batch, std::max<int64_t>(16, kLogits / model.network().vocabulary)};
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, const ContextOptions& options)
    : model_(std::move(model)),
      layout_(layout_to_generate(*model_)),
      batch_(checked_batch(options.batch.value_or(model_->program().advice().tokens))),
      memory_(options.memory > 0 ? options.memory : memory_for_states(*model_)),
      length_(fitted_length(*model_, layout_, options, batch_, memory_)),
      scheduler_(layout_, model_->device(), memory_, batch_limits(*model_, batch_)),
      decoder_(model_->program().executor(Entry::decode)),
      encoder_(model_->has_encoder() ? model_->program().executor(Entry::encode) : nullptr) {}

std::shared_ptr<Sequence> Context::submit(Request request) {
  if (request.prompt.empty() || (encoder_ && request.source.empty())) fail("the prompt is empty; give some text");
  if (!encoder_ && !request.source.empty()) fail("this model has no encoder; give it a prompt and no source");
  for (const std::vector<Token>* tokens : {&request.prompt, &request.source}) {
    model_->check_tokens(*tokens);
    if (std::ssize(*tokens) <= length_) continue;
    fail("the prompt has {} tokens, but the context holds {}; shorten it{}", tokens->size(), length_,
         length_ < model_->network().max_positions ? ", or ask for more with -c" : "");
  }
  if (request.max_tokens < 0) fail("the limit of {} new tokens is negative; give 0 or more", request.max_tokens);
  request.sampling.validate(model_->network().vocabulary);
  // The cache knows a state by its tokens alone, and these states also depend on the source.
  if (encoder_) request.use_cache = false;
  auto sequence = std::make_shared<Sequence>(std::move(request), length_);
  scheduler_.add(sequence);
  return sequence;
}

void Context::encode_sources(std::span<const Scheduler::Turn> turns) {
  segments_.clear();
  tokens_.clear();
  for (const auto& [sequence, count, outputs] : turns) {
    if (sequence->evaluated() > 0) continue;
    const std::vector<Token>& source = sequence->request_.source;
    // A source cannot be cut, but many at once would take working memory without bound.
    if (!segments_.empty() && std::ssize(tokens_) + std::ssize(source) > batch_) {
      encoder_->run({segments_, tokens_});
      segments_.clear();
      tokens_.clear();
    }
    segments_.push_back({.count = std::ssize(source), .state = sequence->state().tables()});
    tokens_.insert(tokens_.end(), source.begin(), source.end());
  }
  if (!segments_.empty()) encoder_->run({segments_, tokens_});
}

Rows Context::decode(std::span<const Scheduler::Turn> turns) {
  segments_.clear();
  tokens_.clear();
  for (const auto& [sequence, count, outputs] : turns) {
    const int64_t position = sequence->evaluated();
    segments_.push_back({count, position, outputs, std::ssize(sequence->request_.source), sequence->state().tables()});
    tokens_.insert(tokens_.end(), sequence->tokens_.begin() + position, sequence->tokens_.begin() + position + count);
  }
  return decoder_->run({segments_, tokens_});
}

bool Context::step() {
  scheduler_.retire();
  std::span<const Scheduler::Turn> turns = scheduler_.plan();
  Rows logits;
  try {
    if (encoder_) encode_sources(turns);
    if (!turns.empty()) logits = decode(turns);
  } catch (...) {
    // Their states may be half written.
    for (const Scheduler::Turn& turn : std::exchange(turns, {})) turn.sequence->end_with(std::current_exception());
  }
  for (const Scheduler::Turn& turn : turns) {
    logits.count = turn.outputs;
    turn.sequence->state().advance(turn.count);
    turn.sequence->guarded([&] { turn.sequence->accept(logits, sampler_); });
    logits.data = logits.row(turn.outputs);
  }
  scheduler_.retire();
  return !scheduler_.idle();
}

std::shared_ptr<Sequence> Context::complete(Request request) {
  std::shared_ptr<Sequence> sequence = submit(std::move(request));
  while (sequence->finish() == Finish::running) step();
  sequence->check();
  return sequence;
}

}  // namespace inferrel
