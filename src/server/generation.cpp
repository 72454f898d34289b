#include "server/generation.h"

#include "server/call.h"
#include "server/line_cutter.h"

namespace inferrel::server {
namespace {

constexpr int64_t kMostAnswers = 128;

std::vector<Token> joined(const Tokenizer& tokenizer, const MixedPrompt& parts) {
  std::vector<Token> tokens;
  for (const auto& part : parts) {
    if (const auto* text = std::get_if<std::string>(&part)) {
      const std::vector<Token> more = tokenizer.encode(*text, {.add_special = &part == parts.data()});
      tokens.insert(tokens.end(), more.begin(), more.end());
    } else {
      tokens.push_back(std::get<Token>(part));
    }
  }
  return tokens;
}

Request build_request(const LoadedModel& model, const Prompt& prompt, TextOptions text, const ServerOptions& options) {
  const RequestBuilder& requests = model.requests();
  if (const auto* conversation = std::get_if<Conversation>(&prompt)) {
    return requests.chat(with_defaults(*conversation, options), std::move(text));
  }
  if (const auto* code = std::get_if<Infill>(&prompt)) return requests.infill(*code, std::move(text));
  if (const auto* raw = std::get_if<std::string>(&prompt)) return requests.completion(*raw, std::move(text));
  return requests.completion(joined(model.tokenizer(), std::get<MixedPrompt>(prompt)), std::move(text));
}

}  // namespace

struct Generation::Event {
  size_t answer;
  std::optional<TextEvent::Kind> kind;  ///< None: the answer has ended.
  std::string text{};
  std::string id{};
  std::vector<ScoredToken> tokens{};  ///< Those that came since its last event.
};

struct Generation::Mailbox {
  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<Event> events;
  bool streams = false;
  bool has_ending = false;

  bool is_urgent() const { return has_ending || (streams && !events.empty()); }

  /// Only a stream's thread is woken for each token, since it takes a core from the model.
  void post(Event event) {
    std::unique_lock lock(mutex);
    has_ending |= !event.kind;
    events.push_back(std::move(event));
    const bool wakes = is_urgent();
    lock.unlock();
    if (wakes) arrived.notify_one();
  }
};

/// Turns one request's callbacks, on the service's thread, into events.
class Generation::Reporter {
 public:
  Reporter(const LoadedModel& model, std::shared_ptr<Mailbox> mailbox, size_t answer, LineLimits limits)
      : model_(model), mailbox_(std::move(mailbox)), answer_(answer), lines_(limits) {}

  /// Puts the reporter between a request and the callbacks that it has.
  static void attach(const std::shared_ptr<Reporter>& self, const Query& query, Request& request) {
    if (query.alternatives) {
      request.top_logprobs = *query.alternatives;
      request.on_logprobs = [self, prompt = std::ssize(request.prompt),
                             unlisted = query.lists_end_token ? std::vector<Token>() : request.end_tokens](
                                int64_t position, const TokenLogprobs& scores) {
        if (position < prompt || std::ranges::count(unlisted, scores.token) == 0) self->score(position, scores);
      };
    }
    request.on_token = [self, scored = query.alternatives.has_value(),
                        inner = std::move(request.on_token)](Token token) {
      if (!scored) self->tokens_.push_back(self->described(token));
      if (!self->first_token_) self->first_token_ = Clock::now();
      return inner(token) && !self->lines_.has_cut();
    };
    request.on_finish = [self, inner = std::move(request.on_finish)] {
      // The waiting thread must hear of the end, whatever happens.
      const std::unique_ptr<Reporter, decltype([](Reporter* ended) { ended->post(std::nullopt); })> end(self.get());
      inner();
    };
  }

  /// Starts the answer with its prompt, once the prompt's scores are in if they are wanted.
  void echo(std::string text, bool scored, Request& request) {
    request.prompt_logprobs = scored;
    if (scored && !request.prompt.empty()) tokens_.push_back(described(request.prompt[0]));
    echo_ = std::move(text);
    echo_position_ = scored ? std::ssize(request.prompt) - 1 : 0;
    if (echo_position_ == 0) post(TextEvent::Kind::content, std::move(echo_));
  }

  void report(const TextEvent& event) {
    if (event.kind != TextEvent::Kind::content) return post(event.kind, std::string(event.text), event.id);
    std::string text = lines_.push(event.text, first_token_ ? Clock::now() - *first_token_ : Clock::duration());
    if (!text.empty()) post(event.kind, std::move(text));
  }

 private:
  ScoredToken described(Token token, std::optional<float> log_probability = {}) const {
    return {token, model_.token_text(token), log_probability};
  }

  void score(int64_t position, const TokenLogprobs& scores) {
    ScoredToken& token = tokens_.emplace_back(described(scores.token, scores.logprob));
    for (const auto& other : scores.top) token.alternatives.push_back(described(other.token, other.logprob));
    if (position == echo_position_) post(TextEvent::Kind::content, std::move(echo_));
  }

  void post(std::optional<TextEvent::Kind> kind, std::string text = {}, std::string_view id = {}) {
    mailbox_->post({answer_, kind, std::move(text), std::string(id), std::exchange(tokens_, {})});
  }

  const LoadedModel& model_;  ///< It ends its service, and so all callbacks, before it goes.
  std::shared_ptr<Mailbox> mailbox_;
  size_t answer_;
  LineCutter lines_;
  std::vector<ScoredToken> tokens_;
  std::optional<Clock::time_point> first_token_;
  std::string echo_;
  int64_t echo_position_ = -1;
};

Generation::Generation(Lease model, const Query& query, const ServerOptions& options)
    : model_(std::move(model)),
      options_(options),
      mailbox_(std::make_shared<Mailbox>()),
      adds_end_token_(query.lists_end_token && !query.alternatives) {
  if (query.copies > kMostAnswers / std::ssize(query.prompts)) {
    fail("a request may ask for {} answers at most, over all its prompts; split it", kMostAnswers);
  }
  try {
    for (const Prompt& prompt : query.prompts) {
      for (int64_t copy = 0; copy < query.copies; ++copy) submit(query, prompt, copy);
    }
  } catch (...) {
    cancel();
    throw;
  }
}

Generation::~Generation() {
  cancel();
  const Usage usage = total_usage(answers_);
  const std::string outcome = is_done()
                                  ? str("{} of them cached, in {:.2f} s; {} generated in {:.2f} s", usage.cached_tokens,
                                        usage.prompt_seconds, usage.generated_tokens, usage.generation_seconds)
                                  : "ended early";
  options_.log(str("{}: {} prompt tokens, {}", model_->name(), usage.prompt_tokens, outcome));
}

void Generation::cancel() {
  for (const std::shared_ptr<Sequence>& sequence : sequences_) sequence->cancel();
}

void Generation::submit(const Query& query, const Prompt& prompt, int64_t copy) {
  Service& service = model_->service();
  const auto reporter = std::make_shared<Reporter>(*model_, mailbox_, answers_.size(), query.lines);
  TextOptions text{.stop = query.stop,
                   .on_event = [reporter](const TextEvent& event) { reporter->report(event); },
                   .form = query.form.kind == AnswerForm::Kind::free ? options_.form : query.form};
  Request request = build_request(*model_, prompt, std::move(text), options_);
  apply_sampling(options_.sampling, query.sampling, service.model(), request);
  request.sampling.seed += copy;
  for (const std::optional<int64_t>& limit : {options_.max_tokens, query.max_tokens})
    request.max_tokens = std::min(request.max_tokens, limit.value_or(request.max_tokens));
  request.use_cache = query.use_cache && options_.use_cache;
  Reporter::attach(reporter, query, request);
  if (query.echo) {
    if (!request.source.empty()) fail("echo cannot be used with a model that answers its prompt; leave it out");
    const auto* raw = std::get_if<std::string>(&prompt);
    reporter->echo(raw ? *raw : model_->spell(request.prompt), query.alternatives.has_value(), request);
  }
  Answer answer{.index = std::ssize(answers_)};
  answer.usage.prompt_tokens = std::ssize(request.prompt) + std::ssize(request.source);
  answer.room = service.length() - std::ssize(request.prompt);
  answers_.push_back(std::move(answer));
  sequences_.push_back(service.submit(std::move(request)));
  ++unfinished_;
}

void Generation::advance(const Caller& caller, Audience* audience, Seconds patience) {
  std::vector<Event> events;
  {
    const Clock::time_point start = Clock::now();
    std::unique_lock lock(mailbox_->mutex);
    mailbox_->streams = audience != nullptr;
    caller.wait(mailbox_->arrived, lock, [&] { return mailbox_->is_urgent() || Clock::now() - start > patience; });
    mailbox_->has_ending = false;
    events.swap(mailbox_->events);
  }
  for (Event& event : events) apply(event, audience);
}

void Generation::apply(Event& event, Audience* audience) {
  using Kind = TextEvent::Kind;
  Answer& answer = answers_[event.answer];
  if (event.kind == Kind::reasoning) answer.reasoning_tokens += std::ssize(event.tokens);
  std::ranges::move(event.tokens, std::back_inserter(answer.tokens));
  if (!event.kind) return finish(answer, audience);
  if (event.kind == Kind::stop_string) {
    answer.stop_string = std::move(event.text);
    return;
  }
  const Part::Kind kind = event.kind == Kind::content     ? Part::Kind::content
                          : event.kind == Kind::reasoning ? Part::Kind::reasoning
                                                          : Part::Kind::call;
  const bool starts_call = event.kind == Kind::call_start;
  if (starts_call || answer.parts.empty() || answer.parts.back().kind != kind) {
    if (audience && !answer.parts.empty()) audience->end_part(answer);
    answer.parts.push_back({.kind = kind, .name = starts_call ? event.text : "", .id = std::move(event.id)});
    answer.calls += starts_call;
    if (audience) audience->begin_part(answer);
    if (starts_call) return;
  }
  answer.parts.back().text += event.text;
  if (!audience) return;
  audience->piece(answer, event.text);
  answer.tokens_told = answer.tokens.size();
}

void Generation::finish(Answer& answer, Audience* audience) {
  const Sequence& sequence = *sequences_[answer.index];
  sequence.wait();
  try {
    sequence.check();
  } catch (...) {
    throw as_failure(std::current_exception(), 500);
  }
  answer.usage = sequence.usage();
  answer.was_stopped = sequence.finish() == Finish::stopped;
  if (adds_end_token_ && sequence.finish() == Finish::end_token) {
    const Token token = sequence.generated().back();
    answer.tokens.push_back({token, model_->token_text(token)});
  }
  if (!answer.stop_string.empty()) {
    answer.ending = Ending::stop_string;
  } else if (sequence.finish() == Finish::length) {
    answer.ending = std::ssize(sequence.generated()) < answer.room ? Ending::token_limit : Ending::context_full;
  } else if (answer.calls > 0) {
    answer.ending = Ending::calls;
  }
  --unfinished_;
  if (!audience) return;
  if (!answer.parts.empty()) audience->end_part(answer);
  audience->end_answer(answer);
}

}  // namespace inferrel::server
