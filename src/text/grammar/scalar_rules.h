#pragma once

#include "text/grammar/notation.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema.h"

namespace inferrel::grammar {

// Each takes one of a schema's cases.

/// The texts that a string may be. None: any.
std::optional<Regex> string_texts(const Schema& schema, const OrderedJson& string);
/// The rule for a number or an integer. None if no number fits.
std::optional<std::string> number_rule(GbnfWriter& writer, const Schema& schema, const OrderedJson& number);
/// Whether a value of an `enum` fits the keywords beside it.
bool fits(const Schema& schema, const OrderedJson& type, const OrderedJson& value);

/// The value of a keyword such as `maxItems`.
int64_t count_of(const OrderedJson& type, const char* keyword, int64_t otherwise);

/// An expression for one character of a string between two `quote`, escaped as in JSON.
std::string escaped_character(const CharacterSet& characters, char quote);

}  // namespace inferrel::grammar
