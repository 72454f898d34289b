#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "engine/status.h"

namespace inferrel::server {

struct ScoredToken {
  Token id;
  std::string_view bytes;  ///< Maybe part of a character. They last as long as the model.
  std::optional<float> log_probability{};
  std::vector<ScoredToken> alternatives{};
};

/// A stretch of an answer that is all of one kind.
struct Part {
  enum class Kind { content, reasoning, call };

  Kind kind;
  std::string text{};  ///< For a call, the JSON of its arguments.
  std::string name{};
  std::string id{};
};

enum class Ending { natural, stop_string, calls, token_limit, context_full };

/// One of a query's answers, as far as it has come.
struct Answer {
  int64_t index = 0;
  std::vector<Part> parts{};
  int64_t calls = 0;
  int64_t room = 0;  ///< The tokens that the context holds after the prompt.
  std::vector<ScoredToken> tokens{};
  size_t tokens_told = 0;
  int64_t reasoning_tokens = 0;
  // Of these, only the prompt's length is known before the end.
  Usage usage{};
  Ending ending = Ending::natural;
  std::string stop_string{};
  bool was_stopped = false;  ///< By a stop string, a limit on its lines or Generation::cancel.

  /// All its parts of a kind, joined.
  std::string text(Part::Kind kind) const;
  /// Those that came since the last piece of a stream.
  std::span<const ScoredToken> fresh_tokens() const { return std::span(tokens).subspan(tokens_told); }
  /// As OpenAI's API words the ending.
  const char* finish_reason() const {
    return is_cut_short() ? "length" : ending == Ending::calls ? "tool_calls" : "stop";
  }
  bool is_cut_short() const { return ending == Ending::token_limit || ending == Ending::context_full; }
};

using Answers = std::span<const Answer>;

/// Is told how answers grow, in order. The steps of different answers may alternate. The part meant is the answer's
/// last.
class Audience {
 public:
  virtual ~Audience() = default;

  virtual void begin_part(const Answer& /*answer*/) {}
  /// `text` has just been added to the part.
  virtual void piece(const Answer& answer, std::string_view text) = 0;
  virtual void end_part(const Answer& /*answer*/) {}
  virtual void end_answer(const Answer& /*answer*/) {}
};

void add_usage(const Usage& usage, Usage& total);

/// Counts each prompt once, when it has `copies` answers.
Usage total_usage(Answers answers, int64_t copies = 1);

}  // namespace inferrel::server
