#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace inferrel::server {

std::string encode_base64(std::span<const std::byte> bytes);

/// Line breaks are skipped. None if the text is not base64.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace inferrel::server
