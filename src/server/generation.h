#pragma once

#include "server/answer.h"
#include "server/model_pool.h"
#include "server/query.h"

namespace inferrel::server {

/// A query on its way through a model's service, as seen by the thread that waits for it.
class Generation {
 public:
  /// Builds the query's requests and submits them.
  Generation(Lease model, const Query& query, const ServerOptions& options);
  Generation(const Generation&) = delete;
  Generation& operator=(const Generation&) = delete;
  /// Stops what still runs, and logs the outcome.
  ~Generation();

  Answers answers() const { return answers_; }
  bool is_done() const { return unfinished_ == 0; }

  /// Waits for news, for `patience` at most, and adds it to the answers. A stream's audience is told each step.
  /// Throws a Failure if an answer fails or the caller does.
  void advance(const Caller& caller, Audience* audience = nullptr, Seconds patience = Seconds::max());
  /// Ends the answers at the model's next step. Any thread may call it.
  void cancel();

 private:
  struct Event;
  struct Mailbox;
  class Reporter;

  void submit(const Query& query, const Prompt& prompt, int64_t copy);
  void apply(Event& event, Audience* audience);
  void finish(Answer& answer, Audience* audience);

  Lease model_;
  const ServerOptions& options_;
  std::shared_ptr<Mailbox> mailbox_;
  bool adds_end_token_;  ///< It is wanted, and comes with no score.
  std::vector<Answer> answers_;
  std::vector<std::shared_ptr<Sequence>> sequences_;
  size_t unfinished_ = 0;
};

}  // namespace inferrel::server
