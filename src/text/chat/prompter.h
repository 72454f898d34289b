#pragma once

#include "text/chat/habits.h"
#include "text/chat/reply_shape.h"
#include "text/tokenizer.h"

namespace inferrel::chat {

/// Turns conversations into one model's prompts. Immutable, so threads may share one.
class Prompter {
 public:
  struct Turn {
    MarkedText prompt;
    ReplyShape reply;
  };

  explicit Prompter(ChatTemplate chat_template) : template_(std::move(chat_template)), habits_(Habits::of(template_)) {}

  const Habits& habits() const { return habits_; }
  /// The assistant's next turn.
  Turn prepare(Conversation conversation, AnswerForm form = {}) const;
  /// All the markup that a reply may have, for TokenTexts.
  std::string markup() const;

 private:
  void choose_tools(Conversation& conversation, ReplyShape& reply) const;
  void begin_reply(const Message& begun, std::optional<bool> thinking, Turn& turn) const;

  ChatTemplate template_;
  Habits habits_;
};

/// Finds where a prompt's turns end.
class TurnFinder {
 public:
  TurnFinder() = default;
  TurnFinder(const Habits& habits, const Tokenizer& tokenizer);

  /// The number of tokens before each place where one turn gives way to the next.
  std::vector<int64_t> find(std::span<const Token> prompt) const;

 private:
  std::vector<std::vector<Token>> marks_;
};

}  // namespace inferrel::chat
