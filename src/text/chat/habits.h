#pragma once

#include "text/chat/format.h"
#include "text/chat_template.h"

namespace inferrel::chat {

/// What a template can take, and how its model replies. Templates do not say, so each is tried on small conversations.
struct Habits {
  static Habits of(const ChatTemplate& chat_template);

  bool first_system = true;  ///< It shows a system message at the start.
  bool later_system = true;  ///< It shows one further on, in its place.
  bool repeats_roles = true;

  const Format* format = &generic_format();
  bool own_format = false;
  bool lists_tools = false;
  bool shows_calls = false;
  bool shows_results = false;
  bool shows_parallel_calls = true;
  bool takes_any_id = true;
  bool takes_arguments_as_text = false;
  bool takes_user_after_result = true;
  bool takes_reasoning_beside_content = true;

  const Thinking* thinking = &generic_format().thinking;
  bool can_think = false;

  /// The template's own text between one turn and the next.
  std::vector<std::string> separators{};
};

}  // namespace inferrel::chat
