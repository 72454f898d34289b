// Generation. The options are read, and the reply is followed, by the server's code.

#include <deque>

#include "capi/session.h"
#include "server/dialects/common.h"
#include "server/generation.h"

namespace inferrel::capi {
namespace {

using server::Answer;
using server::Part;
using server::Query;

/// Keeps the steps of an answer until they are asked for.
class Pieces final : public server::Audience {
 public:
  void begin_part(const Answer& answer) override {
    if (const Part& part = answer.parts.back(); part.kind == Part::Kind::call) {
      waiting_.emplace_back(INFERREL_TOOL_NAME, part.name);
    }
  }

  void piece(const Answer& answer, std::string_view text) override {
    const Part::Kind kind = answer.parts.back().kind;
    waiting_.emplace_back(kind == Part::Kind::content     ? INFERREL_TEXT
                          : kind == Part::Kind::reasoning ? INFERREL_REASONING
                                                          : INFERREL_TOOL_ARGUMENTS,
                          text);
  }

  bool empty() const { return waiting_.empty(); }
  void clear() { waiting_.clear(); }

  inferrel_piece take() {
    if (empty()) return {INFERREL_END, "", 0};
    taken_ = std::move(waiting_.front());
    waiting_.pop_front();
    return {taken_.first, taken_.second.c_str(), taken_.second.size()};
  }

 private:
  std::deque<std::pair<inferrel_piece_kind, std::string>> waiting_;
  std::pair<inferrel_piece_kind, std::string> taken_;
};

/// A finished answer as C reads it. The answer must outlast it.
class WholeReply {
 public:
  explicit WholeReply(const Answer& answer)
      : text_(answer.text(Part::Kind::content)), reasoning_(answer.text(Part::Kind::reasoning)) {
    for (const Part& part : answer.parts) {
      if (part.kind == Part::Kind::call) calls_.push_back({part.id.c_str(), part.name.c_str(), part.text.c_str()});
    }
    for (const server::ScoredToken& token : answer.tokens) {
      tokens_.push_back(token.id);
      if (token.log_probability) logprobs_.push_back(*token.log_probability);
    }
    view_ = {.text = text_.c_str(),
             .text_size = text_.size(),
             .reasoning = reasoning_.c_str(),
             .reasoning_size = reasoning_.size(),
             .tool_calls = calls_.data(),
             .tool_call_count = calls_.size(),
             .tokens = tokens_.data(),
             .logprobs = logprobs_.empty() ? nullptr : logprobs_.data(),
             .token_count = tokens_.size(),
             .finish_reason = answer.was_stopped && answer.stop_string.empty() ? "cancelled" : answer.finish_reason(),
             .prompt_tokens = answer.usage.prompt_tokens,
             .cached_tokens = answer.usage.cached_tokens,
             .prompt_seconds = answer.usage.prompt_seconds,
             .generation_seconds = answer.usage.generation_seconds};
  }

  const inferrel_reply& view() const { return view_; }

 private:
  std::string text_;
  std::string reasoning_;
  std::vector<inferrel_tool_call> calls_;
  std::vector<Token> tokens_;
  std::vector<float> logprobs_;
  inferrel_reply view_{};
};

Json read_request(const char* options) {
  return read_options(
      options, {"prompt", "messages", "max_tokens", "stop", "logprobs", "cache_prompt",
                // Sampling
                "temperature", "top_k", "top_p", "min_p", "seed", "repeat_penalty", "repeat_last_n", "presence_penalty",
                "frequency_penalty", "logit_bias", "ignore_eos", "dry_multiplier", "dry_base", "dry_allowed_length",
                "dry_penalty_last_n", "dry_sequence_breakers", "samplers",
                // Constraints
                "json_schema", "regex", "grammar", "response_format",
                // Chat
                "tools", "tool_choice", "parallel_tool_calls", "reasoning_effort", "chat_template_kwargs",
                "continue_final_message"});
}

Query query_of(const Field& request, server::Prompt prompt) {
  Query query = server::read_settings(request);
  query.prompts.push_back(std::move(prompt));
  if (request["logprobs"].flag(false)) query.alternatives = 0;
  return query;
}

}  // namespace

class Stream : public Handle {
 public:
  Stream(const std::shared_ptr<Session>& session, const Query& query)
      : generation_(server::Lease(session, &session->model()), query, session->defaults()) {}

  inferrel_piece next() {
    const std::scoped_lock lock(mutex_);
    while (pieces_.empty() && !generation_.is_done()) advance(&pieces_);
    return pieces_.take();
  }

  const inferrel_reply& wait() {
    const std::scoped_lock lock(mutex_);
    pieces_.clear();
    while (!generation_.is_done()) advance(nullptr);
    if (!reply_) reply_ = std::make_unique<WholeReply>(generation_.answers()[0]);
    return reply_->view();
  }

  void cancel() { generation_.cancel(); }

 private:
  /// A stream that has failed gets no more news, so it keeps its failure. One that was interrupted goes on.
  void advance(server::Audience* audience) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      generation_.advance(watched_caller(), audience);
    } catch (...) {
      if (!is_interruption(server::as_failure(std::current_exception(), 500))) failure_ = std::current_exception();
      throw;
    }
  }

  server::Generation generation_;
  std::mutex mutex_;
  Pieces pieces_;
  std::unique_ptr<WholeReply> reply_;
  std::exception_ptr failure_;
};

}  // namespace inferrel::capi

using namespace inferrel;
using namespace inferrel::capi;

struct inferrel_stream : Stream {  // NOLINT(readability-identifier-naming)
  using Stream::Stream;
};

inferrel_status inferrel_generate(inferrel_model* model, const char* prompt, const char* options,
                                  inferrel_stream** stream) try {
  inferrel_stream*& result = result_at(stream, "stream");
  Json json = read_request(options);
  if (prompt && json.contains("prompt")) fail("the options have a second prompt; give only one");
  if (prompt) json["prompt"] = prompt;
  const Field request(json);
  for (const char* name : {"messages", "tools", "tool_choice", "reasoning_effort", "chat_template_kwargs"}) {
    if (request[name]) request[name].refuse("is for chat; drop it, or chat instead");
  }
  std::vector<server::Prompt> prompts = server::read_prompts(request["prompt"]);
  if (prompts.size() != 1) request["prompt"].refuse("must be one text or one list of token ids");
  result = new inferrel_stream(usable(model, "model").session, query_of(request, std::move(prompts[0])));
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_chat(inferrel_model* model, const inferrel_message* messages, size_t count,
                              const char* options, inferrel_stream** stream) try {
  inferrel_stream*& result = result_at(stream, "stream");
  const std::shared_ptr<Session>& session = usable(model, "model").session;
  Json json = read_request(options);
  if (json.contains("prompt")) fail("a chat has no prompt; give it as a message");
  if (json.contains("messages") && !json["messages"].is_array()) fail("messages must be a list");
  for (const auto& [role, content] : given(messages, count, "messages")) {
    json["messages"].push_back({{"role", given(role, "a role")}, {"content", given(content, "a message's content")}});
  }
  const Field request(json);
  result = new inferrel_stream(session, query_of(request, server::read_conversation(request, session->defaults())));
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_stream_next(inferrel_stream* stream, inferrel_piece* piece) try {
  inferrel_piece& result = result_at(piece, "piece");
  result = usable(stream, "stream").next();
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

inferrel_status inferrel_stream_wait(inferrel_stream* stream, const inferrel_reply** reply) try {
  const inferrel_reply*& result = result_at(reply, "reply");
  result = &usable(stream, "stream").wait();
  return INFERREL_OK;
} catch (...) {
  return failure_status();
}

void inferrel_stream_cancel(inferrel_stream* stream) {
  if (stream) stream->cancel();
}

void inferrel_stream_close(inferrel_stream* stream) { close_handle(stream); }
