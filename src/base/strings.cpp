#include "base/strings.h"

#include "base/environment.h"
#include "base/error.h"

namespace inferrel {

std::string environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = environment_variable(name); !value.empty()) return value;
  }
  return {};
}

std::string ascii_lowercase(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lowered;
}

std::string to_hex(std::span<const std::byte> bytes) {
  std::string digits;
  for (const std::byte byte : bytes) digits += str("{:02x}", std::to_integer<int>(byte));
  return digits;
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  return first == text.npos ? "" : std::string(text.substr(first, text.find_last_not_of(kSpace) - first + 1));
}

}  // namespace inferrel
