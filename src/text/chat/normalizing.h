#pragma once

#include "text/chat/habits.h"

namespace inferrel::chat {

/// The same conversation in a form that the template takes, with none of its text lost or repeated. What stands first
/// never depends on what follows, so the prompts of a growing conversation share their starts.
Conversation normalized(Conversation conversation, const Habits& habits);

}  // namespace inferrel::chat
