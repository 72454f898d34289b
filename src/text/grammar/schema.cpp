#include "text/grammar/schema.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "base/error.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::grammar {
namespace {

using Json = OrderedJson;
using tokenizers::has_word;

constexpr size_t kMostBytes = 512 << 10;
constexpr int kMostHops = 64;
/// Combinators multiply, so a short schema can ask for any amount of work. It is counted in values copied.
constexpr int64_t kMostWork = 2'000'000;

constexpr std::string_view kTypes = "object array string integer number boolean null";
constexpr std::string_view kUnenforceable =
    "not then else contains dependencies dependentRequired dependentSchemas $dynamicRef $recursiveRef";
constexpr std::string_view kLowerCounts = "minLength minItems minProperties";
constexpr std::string_view kUpperCounts = "maxLength maxItems maxProperties";
constexpr std::string_view kLowerBounds = "minimum exclusiveMinimum";
constexpr std::string_view kUpperBounds = "maximum exclusiveMaximum";
constexpr std::string_view kSchemas =
    "items additionalItems unevaluatedItems additionalProperties unevaluatedProperties propertyNames";

bool all_are(const Json& list, const auto& test) {
  return list.is_array() && std::all_of(list.begin(), list.end(), test);
}
bool holds(const Json& list, const Json& value) { return std::find(list.begin(), list.end(), value) != list.end(); }

/// Whether a keyword's value has the form that it must. None for one that says nothing about which values fit.
std::optional<bool> is_well_formed(const std::string& keyword, const Json& value) {
  if (has_word(kLowerCounts, keyword) || has_word(kUpperCounts, keyword)) return value.is_number() && value >= 0;
  if (has_word(kLowerBounds, keyword) || has_word(kUpperBounds, keyword)) return value.is_number();
  if (has_word(kSchemas, keyword)) return value.is_object() || value.is_boolean();
  if (has_word("properties patternProperties", keyword)) return value.is_object();
  if (has_word("pattern format", keyword)) return value.is_string();
  if (has_word("enum prefixItems", keyword)) return value.is_array();
  if (keyword == "multipleOf") return value.is_number();
  if (keyword == "uniqueItems") return value.is_boolean();
  if (keyword == "required") return all_are(value, [](const Json& key) { return key.is_string(); });
  if (keyword == "type") {
    return all_are(value,
                   [](const Json& type) { return type.is_string() && has_word(kTypes, type.get<std::string>()); });
  }
  return std::nullopt;
}

/// Rewrites what older drafts say in another way.
void modernize(Json& schema) {
  const auto move = [&](const char* from, const char* to) {
    Json value = std::move(schema[from]);
    schema.erase(from);
    schema[to] = std::move(value);
  };
  if (schema.contains("items") && schema["items"].is_array()) {
    move("items", "prefixItems");
    if (schema.contains("additionalItems")) move("additionalItems", "items");
  }
  for (const auto& [flag, bound] :
       {std::pair("exclusiveMinimum", "minimum"), std::pair("exclusiveMaximum", "maximum")}) {
    if (!schema.contains(flag) || !schema[flag].is_boolean()) continue;
    const bool exclusive = schema[flag];
    schema.erase(flag);
    if (exclusive && schema.contains(bound)) move(bound, flag);
  }
  if (schema.contains("required") && schema["required"].is_boolean()) schema.erase("required");
  if (schema.contains("type") && !schema["type"].is_array()) schema["type"] = Json::array({schema["type"]});
  if (schema.contains("const")) {
    const bool listed = !schema.contains("enum") || holds(schema["enum"], schema["const"]);
    Json only = listed ? Json::array({schema["const"]}) : Json::array();
    schema["enum"] = std::move(only);
  }
}

std::string type_of(const Json& value) {
  const bool whole = value.is_number() && std::floor(value.get<double>()) == value.get<double>();
  return whole ? "integer" : value.type_name();
}

bool types_overlap(const Json& left, const Json& right) {
  const auto is_numeric = [](const Json& type) { return type == "integer" || type == "number"; };
  return left == right || (is_numeric(left) && is_numeric(right));
}

/// The types worth writing. A schema that names none but describes objects, say, is after objects.
Json types_of(const Json& schema) {
  if (schema.contains("type")) return schema["type"];
  if (!schema.contains("enum")) {
    if (schema.contains("properties") || schema.contains("required")) return Json::array({"object"});
    if (schema.contains("items") || schema.contains("prefixItems")) return Json::array({"array"});
  }
  return Json::array({"object", "array", "string", "number", "boolean", "null"});
}

Json both(const Json& left, const Json& right) {
  if (left == true || left == right) return right;
  return right == true ? left : Json{{"allOf", Json::array({left, right})}};
}

Json common_types(const Json& left, const Json& right) {
  Json common = Json::array();
  for (const Json& first : left) {
    for (const Json& second : right) {
      const Json narrower = first == second ? first : Json("integer");
      if (types_overlap(first, second) && !holds(common, narrower)) common.push_back(narrower);
    }
  }
  return common;
}

/// What a `$ref` such as "#/$defs/a" points to.
const Json* resolve(const Json& root, const Json& reference) {
  if (!reference.is_string() || !reference.get<std::string>().starts_with('#')) return nullptr;
  const auto& fragment = reference.get_ref<const std::string&>();
  std::string pointer;
  for (size_t at = 1; at < fragment.size(); ++at) {
    unsigned char byte = fragment[at];
    if (byte == '%' && at + 2 < fragment.size()) {
      std::from_chars(&fragment[at + 1], &fragment[at + 3], byte, 16);
      at += 2;
    }
    pointer += static_cast<char>(byte);
  }
  try {
    return &root.at(Json::json_pointer(pointer));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

}  // namespace

Schema::Schema(std::string_view text, std::string name, bool strict) : name_(std::move(name)), strict_(strict) {
  if (text.size() > kMostBytes) fail("{} is larger than {} KiB; make it smaller", name_, kMostBytes >> 10);
  root_ = parse_json(text, name_);
}

void Schema::cannot_enforce(std::string_view keyword, std::string_view why) const {
  if (!strict_) return;
  fail("\"{}\" in {} cannot be enforced{}{}; change or remove it", keyword, name_, why.empty() ? "" : ": ", why);
}

void Schema::spend(const Json& json) {
  work_ += 1 + (json.is_string() ? std::ssize(json.get_ref<const std::string&>()) / 64 : 0);
  if (work_ > kMostWork) fail("{} has too many combinations of $ref, allOf, anyOf and oneOf; simplify it", name_);
  if (!json.is_structured()) return;
  if (json.is_object()) work_ += static_cast<int64_t>(json.size() * json.size() / 256);  // members are searched for
  for (const Json& inner : json) spend(inner);
}

Json Schema::member(const Json& object, const std::string& key) {
  const auto listed = object.find("properties");
  if (listed != object.end() && listed->contains(key)) return (*listed)[key];
  return object.value("additionalProperties", Json(true));
}

Json Schema::own_keywords(const Json& part) const {
  Json schema = part;
  modernize(schema);
  Json kept = Json::object();
  for (auto entry = schema.begin(); entry != schema.end(); ++entry) {
    if (has_word(kUnenforceable, entry.key())) cannot_enforce(entry.key() == "then" ? "if\" and \"then" : entry.key());
    const std::optional<bool> well_formed = is_well_formed(entry.key(), *entry);
    if (well_formed == false) cannot_enforce(entry.key(), "its value has the wrong form");
    if (well_formed == true) kept[entry.key()] = std::move(*entry);
  }
  return kept;
}

/// False if no value can fit both.
bool Schema::merge(Json& into, const Json& other) const {
  if (into.contains("properties") || other.contains("properties")) {
    Json properties = Json::object();
    for (const Json* side : {static_cast<const Json*>(&into), &other}) {
      if (!side->contains("properties")) continue;
      for (const auto& entry : (*side)["properties"].get_ref<const Json::object_t&>()) {
        properties[entry.first] = both(member(into, entry.first), member(other, entry.first));
      }
    }
    into["properties"] = std::move(properties);
  }
  const auto places_items = [](const Json& placed, const Json& rest) {
    return placed.contains("prefixItems") && !rest.contains("prefixItems") && rest.contains("items");
  };
  if (places_items(into, other) || places_items(other, into)) cannot_enforce("prefixItems", "it meets other items");

  for (const auto& [keyword, value] : other.get_ref<const Json::object_t&>()) {
    if (!into.contains(keyword)) into[keyword] = value;
    Json& own = into[keyword];
    if (own == value || keyword == "properties" || keyword == "format") continue;
    if (keyword == "type") {
      own = common_types(own, value);
    } else if (keyword == "enum") {
      const std::set<Json> allowed(value.begin(), value.end());
      std::erase_if(own.get_ref<Json::array_t&>(), [&](const Json& option) { return !allowed.contains(option); });
    } else if (keyword == "required") {
      own.insert(own.end(), value.begin(), value.end());
    } else if (has_word(kLowerCounts, keyword) || has_word(kLowerBounds, keyword) || keyword == "uniqueItems") {
      own = std::max(own, value);
    } else if (has_word(kUpperCounts, keyword) || has_word(kUpperBounds, keyword)) {
      own = std::min(own, value);
    } else if (has_word(kSchemas, keyword)) {
      own = both(own, value);
    } else {
      cannot_enforce(keyword, "two of them apply to one value");
    }
  }
  return !into.contains("type") || !into["type"].empty();
}

std::vector<Json> Schema::product(const std::vector<Json>& left, const std::vector<Json>& right) {
  std::vector<Json> result;
  for (const Json& first : left) {
    for (const Json& second : right) {
      spend(first);
      spend(second);
      if (Json merged = first; merge(merged, second)) result.push_back(std::move(merged));
    }
  }
  return result;
}

/// Whether it is certain that no value written for one branch fits the other.
bool Schema::excludes(const Json& written, const Json& other, int depth) {
  spend(written);
  spend(other);
  if (written.contains("enum") && other.contains("enum")) {
    const std::set<Json> taken(other["enum"].begin(), other["enum"].end());
    if (all_are(written["enum"], [&](const Json& value) { return !taken.contains(value); })) return true;
  }
  Json types = types_of(written);
  if (written.contains("enum")) {
    types = Json::array();
    for (const Json& value : written["enum"]) types.push_back(type_of(value));
  }
  if (other.contains("type")) types = common_types(types, other["type"]);
  if (types.empty()) return true;
  if (types != Json::array({"object"}) || written.contains("enum")) return false;

  const Json required = written.value("required", Json::array());
  const Json listed = written.value("properties", Json::object());
  const bool closed = written.value("additionalProperties", Json(listed.empty())) == false;
  const auto is_written = [&](const Json& key) {
    return !closed || listed.contains(key.get<std::string>()) || holds(required, key);
  };
  if (!all_are(other.value("required", Json::array()), is_written)) return true;
  if (depth > kMostHops / 2) return false;
  return std::ranges::any_of(required, [&](const Json& key) {
    const std::vector<Json> mine = branches(member(written, key), depth + kMostHops / 4);
    const std::vector<Json> theirs = branches(member(other, key), depth + kMostHops / 4);
    return std::ranges::all_of(mine, [&](const Json& first) {
      return std::ranges::all_of(theirs, [&](const Json& second) { return excludes(first, second, kMostHops); });
    });
  });
}

std::vector<Json> Schema::alternatives(const std::string& keyword, const Json& list, const std::vector<Json>& base,
                                       int depth) {
  std::vector<Json> all;
  for (const Json& option : list) {
    const size_t earlier = all.size();
    for (Json& branch : product(base, branches(option, depth + 1))) {
      // A grammar can say "any of these", which is "one of these" only if no two overlap.
      for (size_t index = 0; strict_ && keyword == "oneOf" && index < earlier; ++index) {
        if (!excludes(branch, all[index], depth) || !excludes(all[index], branch, depth)) {
          cannot_enforce(keyword, "a value might fit two of its schemas, which anyOf would allow");
        }
      }
      all.push_back(std::move(branch));
    }
  }
  return all;
}

/// As `cases`, but a branch may have several types, or none.
std::vector<Json> Schema::branches(const Json& part, int depth) {
  if (part == false) return {};
  std::vector<Json> result(1, Json::object());
  if (!part.is_object()) {
    if (part != true) cannot_enforce(part.type_name(), "a schema is an object, true or false");
    return result;
  }
  if (depth > kMostHops) {
    cannot_enforce("$ref", str("it leads to itself, or through more than {} schemas", kMostHops));
    return result;
  }
  spend(part);
  result[0] = own_keywords(part);
  if (part.contains("$ref")) {
    const Json* target = resolve(root_, part["$ref"]);
    if (!target) cannot_enforce("$ref", "it points to nothing in this schema");
    if (target) result = product(result, branches(*target, depth + 1));
  }
  for (const std::string keyword : {"allOf", "anyOf", "oneOf"}) {
    const auto list = part.find(keyword);
    if (list == part.end()) continue;
    if (!list->is_array()) {
      cannot_enforce(keyword, "its value has the wrong form");
    } else if (keyword == "allOf") {
      for (const Json& option : *list) result = product(result, branches(option, depth + 1));
    } else {
      result = alternatives(keyword, *list, result, depth);
    }
  }
  return result;
}

std::vector<Json> Schema::cases(const Json& part) {
  std::vector<Json> result;
  for (const Json& branch : branches(part, 0)) {
    for (const Json& type : types_of(branch)) {
      spend(branch);
      Json single = branch;
      single["type"] = type;
      if (single.contains("enum")) {
        std::erase_if(single["enum"].get_ref<Json::array_t&>(),
                      [&](const Json& value) { return type != type_of(value) && type != value.type_name(); });
        if (single["enum"].empty()) continue;
      }
      result.push_back(std::move(single));
    }
  }
  return result;
}

}  // namespace inferrel::grammar
