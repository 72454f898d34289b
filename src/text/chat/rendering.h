#pragma once

#include "text/chat/habits.h"

// A conversation's JSON, as templates and prompts need it.

namespace inferrel::chat {

/// Renders the messages as they are, and opens the assistant's turn.
MarkedText render(const ChatTemplate& chat_template, const Habits& habits, const Conversation& conversation);

/// Whether the conversation asks for reasoning or against it, in any of its ways.
std::optional<bool> wants_thinking(const Conversation& conversation);

/// Calls as the model would have written them, for a template that leaves them out.
std::string write_calls(const Format& format, std::span<const ToolCall> calls);

/// Tells a model of its tools and how to call them, for a template that does not.
std::string tool_instructions(const Format& format, std::span<const Tool> tools);

}  // namespace inferrel::chat
