#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace inferrel {

/// The first of these environment variables that is set and not empty, or "".
std::string environment(std::initializer_list<const char*> names);

/// Lowers ASCII letters, whatever the locale.
std::string ascii_lowercase(std::string_view text);

/// Two lower-case digits for each byte.
std::string to_hex(std::span<const std::byte> bytes);

/// Without ASCII white space at either end.
std::string trimmed(std::string_view text);

}  // namespace inferrel
