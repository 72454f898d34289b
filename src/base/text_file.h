#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace inferrel {

/// A text file's bytes without its byte-order mark. UTF-16 is refused by name.
std::string read_text_file(const std::filesystem::path& path);

/// The same treatment for text that came from elsewhere. `name` is for messages.
std::string without_byte_order_mark(std::string text, std::string_view name);

}  // namespace inferrel
