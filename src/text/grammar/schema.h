#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "text/json_text.h"

namespace inferrel::grammar {

/// A JSON Schema, read as the plain cases that each of its parts allows.
class Schema {
 public:
  using Json = OrderedJson;

  /// `name` is for messages. Unless `strict`, what cannot be enforced is left out instead of refused.
  Schema(std::string_view text, std::string name, bool strict);

  const Json& root() const { return root_; }
  bool strict() const { return strict_; }

  /// Schemas that together allow what `part` does. Each has one `type`, and none has `$ref`, `allOf`, `anyOf`, `oneOf`,
  /// `const` or `required` of the wrong form at its top.
  std::vector<Json> cases(const Json& part);
  /// The schema of an object's member.
  static Json member(const Json& object, const std::string& key);

  /// Fails, naming the keyword, if the schema is strict.
  void cannot_enforce(std::string_view keyword, std::string_view why = {}) const;

 private:
  std::vector<Json> branches(const Json& part, int depth);
  std::vector<Json> alternatives(const std::string& keyword, const Json& list, const std::vector<Json>& base,
                                 int depth);
  Json own_keywords(const Json& part) const;
  std::vector<Json> product(const std::vector<Json>& left, const std::vector<Json>& right);
  bool merge(Json& into, const Json& other) const;
  bool excludes(const Json& written, const Json& other, int depth);
  void spend(const Json& json);

  std::string name_;
  bool strict_;
  Json root_;
  int64_t work_ = 0;
};

}  // namespace inferrel::grammar
