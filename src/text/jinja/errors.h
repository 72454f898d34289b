#pragma once

#include <string_view>

#include "base/error.h"

// How a template's faults reach the user. A cause may quote the template or a message, so it is made one short line.
namespace inferrel::jinja {

/// The template's own `raise_exception`: it works, but does not accept this conversation.
class Refusal : public Error {
 public:
  explicit Refusal(std::string_view reason);
};

[[noreturn]] void fail_on_syntax(int line, std::string_view cause);
[[noreturn]] void fail_on_rendering(int line, std::string_view cause);

}  // namespace inferrel::jinja
