#pragma once

#include <string>
#include <string_view>

namespace inferrel {

/// Fails, with the line, unless the text is UTF-8. `name` is for that message.
std::string checked_utf8(std::string text, std::string_view name);

/// Without the differences that a reader cannot see: composed (NFC), with LF for CR LF and CR, with a space for a
/// no-break space, and with no spaces at the ends of lines.
std::string tidied(std::string_view text);

}  // namespace inferrel
