#pragma once

#include "text/chat/reply_shape.h"
#include "text/grammar/matcher.h"

namespace inferrel::chat {

/// A matcher for the replies of this shape, or none if any will do. Fails if a form or a strict tool's schema cannot be
/// enforced.
std::optional<grammar::Matcher> reply_matcher(const ReplyShape& shape, const grammar::Compiler& compiler);

}  // namespace inferrel::chat
