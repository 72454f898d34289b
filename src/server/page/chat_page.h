#pragma once

#include <string_view>

namespace inferrel {

/// The chat page: one HTML document, which carries its own Content-Security-Policy and needs nothing else.
std::string_view chat_page();

}  // namespace inferrel
