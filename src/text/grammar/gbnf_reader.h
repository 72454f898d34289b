#pragma once

#include "text/grammar/gbnf.h"

namespace inferrel::grammar {

/// Adds a grammar in llama.cpp's GBNF, much of which XGrammar's own dialect refuses, and returns the name of its root.
/// Fails with the line of a fault.
std::string read_gbnf(std::string_view source, GbnfWriter& writer);

}  // namespace inferrel::grammar
