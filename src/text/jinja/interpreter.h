#pragma once

#include "text/jinja/value.h"
#include "text/marked_text.h"

namespace inferrel::jinja {

struct Syntax;

/// Renders a parsed template as Jinja2 does under transformers, within the limits in budget.h. Renderings that run at
/// the same time may share the syntax, but not the variables.
MarkedText render(const Syntax& syntax, const Dict& variables);

}  // namespace inferrel::jinja
