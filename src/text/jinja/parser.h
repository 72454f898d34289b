#pragma once

#include <memory>
#include <string_view>

namespace inferrel::jinja {

struct Syntax;

/// Parses a template's source. The result is immutable, so threads may share it.
std::shared_ptr<const Syntax> parse(std::string_view source);

}  // namespace inferrel::jinja
