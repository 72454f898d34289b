#pragma once

#include "text/chat/format.h"
#include "text/conversation.h"

namespace inferrel::chat {

/// What may come after one prompt. The parser and the grammar both follow it.
struct ReplyShape {
  enum class Start {
    open,       ///< The model may reason first.
    reasoning,  ///< The prompt has opened its reasoning.
    answer,     ///< It is not to reason.
    midway,     ///< The prompt has begun the answer, or this is no chat at all.
  };

  const Format* format = nullptr;  ///< Null: all of the reply is content.
  const Thinking* thinking = nullptr;
  Start start = Start::midway;
  std::string begun{};  ///< The answer so far.

  std::vector<Tool> tools{};  ///< Those that may be called.
  bool must_call = false;
  bool must_not_call = false;  ///< The prompt lists tools all the same.
  bool parallel = true;

  AnswerForm form{};
  /// The form is a grammar that spells the format's markup itself, and so speaks for the whole reply.
  bool form_is_whole = false;
};

}  // namespace inferrel::chat
