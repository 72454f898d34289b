#include "engine/context.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/out_of_memory.h"
#include "base/pages.h"
#include "engine/stepper.h"

namespace inferrel {
namespace {

int64_t memory_for_states(const Model& model, const Model* draft) {
  const int64_t free = model.device().free_memory();
  const int64_t working = model.program().advice().working_memory;
  return free - std::min(draft ? working + working / 2 : working, free / 2);
}

int64_t state_bytes(const Model& model, int64_t length, int64_t batch) {
  return StateLayout(model.network().states, model.program()).peak_bytes(length, batch, length);
}

int64_t draft_length_for(const Model& draft, int64_t length) { return std::min(length, draft.context_length()); }

int64_t fitted_length(const Model& model, const Model* draft, int64_t asked, int64_t batch, int64_t memory) {
  const auto bytes_for = [&](int64_t length) {
    return state_bytes(model, length, batch) +
           (draft ? state_bytes(*draft, draft_length_for(*draft, length), batch) : 0);
  };
  int64_t length = asked == 0 ? model.context_length() : checked_size("context length", asked);
  if (length > model.network().max_positions) {
    fail("a context of {} tokens is more than the {} positions that this model has; ask for less with -c", length,
         model.network().max_positions);
  }
  if (const int64_t limit = model.definition().short_context; limit != 0 && length > limit) {
    fail("the model was loaded for contexts of up to {} tokens; give the length {} when loading it", limit, length);
  }
  if (asked == 0 && length > kPageTokens && bytes_for(length) > memory) {
    const auto fits = [&](int pages) { return bytes_for(pages * kPageTokens) <= memory; };
    const auto counts = std::views::iota(2, static_cast<int>(ceil_div(length, kPageTokens)));
    length = (1 + (std::ranges::partition_point(counts, fits) - counts.begin())) * kPageTokens;
  }
  if (bytes_for(length) > memory) {
    throw OutOfMemory(str("a context of {} tokens needs {} of memory, and {} is free; ask for less with -c", length,
                          format_bytes(bytes_for(length)), format_bytes(memory)));
  }
  return length;
}

void check_options(const Model& model, const ContextOptions& options) {
  require(model.definition(), &Capabilities::generate);
  if (options.batch && *options.batch < 1) fail("a batch of {} tokens can do nothing; give 1 or more", *options.batch);
  if (options.parallel < 1) fail("{} sequences at once can do nothing; give 1 or more", options.parallel);
  if (options.cache_memory.value_or(0) < 0 || options.cache_folder_bytes < 0 || options.draft_length < 0) {
    fail("the cache's sizes and the draft's length cannot be negative; give 0 or more");
  }
  if (!options.draft_model) return;
  require(options.draft_model->definition(), &Capabilities::generate);
  if (model.has_encoder() || options.draft_model->has_encoder()) {
    fail("an encoder-decoder can neither be a draft model nor have one; drop -md");
  }
}

}  // namespace

Context::Context(std::shared_ptr<const Model> model, const ContextOptions& options)
    : model_(std::move(model)),
      batch_(options.batch.value_or(model_->program().advice().tokens)),
      parallel_(options.parallel) {
  check_options(*model_, options);
  const Model* draft = options.draft_length > 0 ? options.draft_model.get() : nullptr;
  ContextOptions decided = options;
  decided.batch = batch_;
  decided.memory = options.memory > 0 ? options.memory : memory_for_states(*model_, draft);
  length_ = fitted_length(*model_, draft, options.length, batch_, decided.memory);
  const int64_t one_context = state_bytes(*model_, length_, batch_);
  constexpr int64_t kUsualCache = int64_t{8} << 30;
  const int64_t cache = options.cache_memory.value_or(std::max(one_context, std::min(kUsualCache, decided.memory / 2)));
  decided.cache_memory = std::min(cache, decided.memory);

  std::unique_ptr<Context> draft_context;
  if (draft) {
    // The two hold the same tokens, so they share the memory as their states do.
    const int64_t length = draft_length_for(*draft, length_);
    const int64_t least = state_bytes(*draft, length, batch_);
    const int64_t spare = decided.memory - one_context - least;
    const double share = static_cast<double>(least) / static_cast<double>(least + one_context);
    const int64_t memory = least + static_cast<int64_t>(share * static_cast<double>(spare));
    decided.memory -= memory;
    const auto draft_cache = static_cast<int64_t>(share * static_cast<double>(*decided.cache_memory));
    draft_context =
        std::make_unique<Context>(options.draft_model, ContextOptions{.length = length,
                                                                      .batch = batch_,
                                                                      .memory = memory,
                                                                      .parallel = parallel_,
                                                                      .cache_memory = std::max(2 * least, draft_cache),
                                                                      .draft_length = 0});
  }
  stepper_ = std::make_unique<Stepper>(*model_, decided, std::move(draft_context));
}

Context::~Context() = default;

std::shared_ptr<Sequence> Context::prepare(Request request) const {
  const bool has_encoder = model_->has_encoder();
  if (request.prompt.empty() || (has_encoder && request.source.empty())) fail("the prompt is empty; give some text");
  if (!has_encoder && !request.source.empty()) fail("this model has no encoder; give it a prompt and no source");
  for (const std::vector<Token>* tokens : {&request.prompt, &request.source}) {
    model_->check_tokens(*tokens);
    if (std::ssize(*tokens) <= length_) continue;
    throw PromptTooLong(str("the prompt has {} tokens, but the context holds {}; shorten it{}", tokens->size(), length_,
                            length_ < model_->network().max_positions ? ", or ask for more with -c" : ""),
                        std::ssize(*tokens), length_);
  }
  if (request.max_tokens < 0) fail("the limit of {} new tokens is negative; give 0 or more", request.max_tokens);
  if (request.top_logprobs < 0)
    fail("{} alternatives for each token are too few; give 0 or more", request.top_logprobs);
  request.sampling.validate(model_->network().vocabulary);
  // The cache knows a state by its tokens alone, and these states also depend on the source.
  if (has_encoder) request.use_cache = false;
  return std::make_shared<Sequence>(std::move(request), length_);
}

void Context::start(std::shared_ptr<Sequence> sequence) { stepper_->add(std::move(sequence)); }

std::shared_ptr<Sequence> Context::submit(Request request) {
  std::shared_ptr<Sequence> sequence = prepare(std::move(request));
  start(sequence);
  return sequence;
}

bool Context::step() { return stepper_->step(); }

std::shared_ptr<Sequence> Context::complete(Request request) {
  std::shared_ptr<Sequence> sequence = submit(std::move(request));
  while (sequence->finish() == Finish::running) step();
  sequence->check();
  return sequence;
}

void Context::cancel_all() { stepper_->cancel_all(); }

bool Context::save() { return stepper_->save(true); }

void Context::report(ContextStatus& status) const { stepper_->report(status); }

}  // namespace inferrel
