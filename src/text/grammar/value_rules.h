#pragma once

#include <functional>

#include "text/grammar/gbnf.h"
#include "text/grammar/notation.h"

namespace inferrel::grammar {

/// A JSON Schema's text, as Schema takes it.
struct SchemaSource {
  std::string_view text;
  std::string name;
  bool strict;
};

/// Arguments that stand one by one between tags. A string there has no quotes, and ends at `terminator`.
struct TaggedArguments {
  /// Joins the expressions of a key and a value. `is_text`: the value is a string, and `is_free`: any string.
  std::function<std::string(const std::string& key, const std::string& value, bool is_text, bool is_free)> argument;
  std::string terminator;
};

/// Writes the rules for the values that schemas allow. They may allow fewer: members come in the schema's order, and an
/// object that lists its properties gets no others unless it asks for them.
class ValueRules {
 public:
  explicit ValueRules(GbnfWriter& writer) : writer_(writer) {}

  // Each returns the name of a rule.

  std::string json(const SchemaSource& schema);
  /// The object that a call passes.
  std::string arguments(const SchemaSource& schema, Notation notation);
  std::string arguments(const SchemaSource& schema, const TaggedArguments& tags);

 private:
  class Walk;

  GbnfWriter& writer_;
  std::map<std::string, std::string> shared_;  ///< The rules of parts that mean the same in any schema.
};

}  // namespace inferrel::grammar
