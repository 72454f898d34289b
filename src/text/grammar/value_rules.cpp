#include "text/grammar/value_rules.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/error.h"
#include "text/grammar/scalar_rules.h"

namespace inferrel::grammar {
namespace {

using Json = OrderedJson;
using Rules = std::vector<std::string>;

/// How one kind of object writes its members.
struct Members {
  std::string open;
  std::string separator;
  std::string close;
  /// What a key without quotes may not hold. Empty: keys are JSON strings.
  std::string_view not_in_keys;
  std::function<std::string(const std::string& key, const Json& schema)> member;
};

constexpr std::string_view kNotInBareKeys = ":={}[](),<>\"'\\ ";

/// Keys that differ from all of these: at some place they end, or have a character that none of these has there.
Regex keys_other_than(const Rules& keys, const CharacterSet& alphabet) {
  const Regex rest = Regex::one_of(alphabet).repeated(0, kUnbounded);
  if (keys.empty()) return {Regex::Kind::sequence, {Regex::one_of(alphabet), rest}};
  constexpr size_t kLongestStart = 32;
  const auto is_ascii = [](char byte) { return static_cast<unsigned char>(byte) < 0x80; };
  const CharacterSet beyond_ascii({{0x7F, 0x10FFFF}});
  std::map<std::string, std::string> followers;
  for (const std::string& key : keys) {
    for (size_t size = 0; size <= std::min(key.size(), kLongestStart) && (size == 0 || is_ascii(key[size - 1]));
         ++size) {
      followers[key.substr(0, size)] += key.substr(size, 1);
    }
  }
  Regex departures{Regex::Kind::choice};
  Regex result{Regex::Kind::choice};
  for (const auto& [start, next] : followers) {
    if (!start.empty() && std::ranges::find(keys, start) == keys.end()) result.parts.push_back(Regex::exactly(start));
    const Regex other = Regex::one_of(alphabet.without(beyond_ascii).without(CharacterSet::of(next)));
    if (other.characters.ranges().empty()) continue;
    departures.parts.push_back({Regex::Kind::sequence, {Regex::exactly(start), other}});
  }
  result.parts.push_back({Regex::Kind::sequence, {departures, rest}});
  return result;
}

}  // namespace

/// The writing of one schema. Parts wait in a queue, so that no chain of references can deepen the stack.
class ValueRules::Walk {
 public:
  Walk(ValueRules& rules, const SchemaSource& source, Notation notation)
      : writer_(rules.writer_),
        shared_(rules.shared_),
        schema_(source.text, source.name, source.strict),
        name_(source.name),
        notation_(notation) {}

  std::string whole() { return finished(value(schema_.root())); }

  std::string arguments(const Members& members) {
    Rules options;
    for (const Json& type : schema_.cases(schema_.root())) {
      if (type["type"] != "object") continue;
      if (type.contains("enum")) schema_.cannot_enforce("enum", "it stands for all of the arguments");
      if (const auto rule = object(type, members)) options.push_back(*rule);
    }
    if (options.empty()) {
      nothing_fits();
      options.push_back(object(Json::object(), members).value_or(""));
    }
    return finished(writer_.rule(choice(options)));
  }

  Members braces() {
    if (notation_ == Notation::elements) {
      return {"", "", "", "<>/\"", [this](const std::string& key, const Json& part) { return element(key, part); }};
    }
    const auto member = [this](const std::string& key, const Json& part) {
      return str("{0} {1} \":\" {1} {2}", key, gap_, value(part));
    };
    return between("{", "}", notation_ == Notation::gemma ? kNotInBareKeys : "", member);
  }

  Members keywords() {
    const auto member = [this](const std::string& key, const Json& part) { return key + " \"=\" " + value(part); };
    return between("(", ")", kNotInBareKeys, member);
  }

  Members tagged(const TaggedArguments& tags) {
    const auto member = [this, &tags](const std::string& key, const Json& part) {
      Rules options;
      for (const Json& type : schema_.cases(part)) {
        if (type["type"] == "string") {
          const auto [rule, is_free] = bare_string(type, tags.terminator);
          options.push_back(tags.argument(key, rule, true, is_free));
        } else if (const std::optional<std::string> rule = single(type)) {
          options.push_back(tags.argument(key, *rule, false, false));
        }
      }
      if (options.empty()) nothing_fits();
      return options.empty() ? tags.argument(key, value(true), false, false) : choice(options);
    };
    return {"", "", "", "<>\"", member};
  }

 private:
  Members between(std::string_view open, std::string_view close, std::string_view not_in_keys, const auto& member) {
    return {literal(open) + " " + gap_, "\",\" " + gap_, gap_ + " " + literal(close), not_in_keys, member};
  }

  std::string element(const std::string& key, const Json& part) {
    return str(R"({0} "<" {1} ">" {2} {0} "</" {1} ">")", literal(kElementMark), key, value(part));
  }

  std::string item(const Json& part) {
    return notation_ == Notation::elements ? element(literal(kItemTag), part) : value(part);
  }

  Members brackets() { return notation_ == Notation::elements ? braces() : between("[", "]", "", nullptr); }

  void nothing_fits() const {
    if (schema_.strict()) fail("no value fits a part of {} that needs one; check its types and bounds", name_);
  }

  std::string value(const Json& part) {
    const std::string text = str("{} {} {}", static_cast<int>(notation_), schema_.strict(), part.dump());
    const auto [entry, is_new] = (text.find("\"$ref\"") == std::string::npos ? shared_ : own_).try_emplace(text);
    if (is_new) waiting_.emplace_back(entry->second = writer_.declare(), part);
    return entry->second;
  }

  std::string finished(std::string rule) {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      Rules options;
      for (const Json& type : schema_.cases(waiting_.front().second)) {
        if (const std::optional<std::string> option = single(type)) options.push_back(*option);
      }
      if (options.empty()) nothing_fits();
      writer_.define(waiting_.front().first, options.empty() ? value(true) : choice(options));
    }
    return rule;
  }

  /// None if no value fits the case.
  std::optional<std::string> single(const Json& type) {
    if (type.contains("enum")) {
      Rules options;
      for (const Json& option : type["enum"]) {
        if (fits(schema_, type, option)) options.push_back(constant(option));
      }
      return options.empty() ? std::nullopt : std::optional(writer_.rule(choice(options)));
    }
    const Json& name = type["type"];
    if (name == "object") return object(type, braces());
    if (name == "array") return array(type);
    if (name == "string") return string(type);
    if (name == "boolean") return choice(Rules{constant(true), constant(false)});
    if (name == "null") return constant(nullptr);
    return number_rule(writer_, schema_, type);
  }

  std::string constant(const Json& json) {
    if (json.is_string()) {
      const std::string text = json;
      if (notation_ == Notation::elements) return literal(text);
      if (notation_ == Notation::gemma) return literal(str("{0}{1}{0}", kGemmaQuote, text));
      const std::string quoted = json_string(text);
      if (notation_ == Notation::json || text.find('\'') != std::string::npos) return literal(quoted);
      return choice(Rules{literal(quoted), literal("'" + quoted.substr(1, quoted.size() - 2) + "'")});
    }
    if (json.is_structured()) {
      const Members around = json.is_object() ? braces() : brackets();
      std::string body;
      for (auto entry = json.begin(); entry != json.end(); ++entry) {
        if (!body.empty()) body += around.separator + " ";
        if (notation_ == Notation::elements) {
          body += element(literal(json.is_object() ? entry.key() : std::string(kItemTag)), {{"const", *entry}}) + " ";
          continue;
        }
        if (json.is_object()) body += str("{0} {1} \":\" {1} ", key(entry.key(), around), gap_);
        body += constant(*entry) + " ";
      }
      return str("(\"\" {} {}{})", around.open, body, around.close);
    }
    if (json.is_number() || notation_ == Notation::json) return literal(json.dump());
    return choice(Rules{literal(json.dump()), literal(json.is_null() ? "None" : json == true ? "True" : "False")});
  }

  std::string quoted(const Regex& texts, char quote) {
    const auto spell = [&](const CharacterSet& characters) { return escaped_character(characters, quote); };
    return texts.rule(writer_, spell, {&quote, 1});
  }

  std::string string(const Json& type) {
    if (notation_ == Notation::elements) return bare_string(type, std::string(kElementMark)).first;
    if (notation_ == Notation::gemma) {
      return str("({0} {1} {0})", literal(kGemmaQuote), bare_string(type, std::string(kGemmaQuote)).first);
    }
    const std::optional<Regex> texts = string_texts(schema_, type);
    // The templates of models that write Python escape nothing, so neither need the models.
    if (!texts && notation_ == Notation::python) return writer_.regex(R"("([^"\\]|\\.)*"|'([^'\\]|\\.)*')");
    const Regex allowed = texts.value_or(Regex::one_of(CharacterSet::all()).repeated(0, kUnbounded));
    return notation_ == Notation::json ? quoted(allowed, '"')
                                       : choice(Rules{quoted(allowed, '"'), quoted(allowed, '\'')});
  }

  /// The rule for a string that nothing is escaped in, and whether it allows any text.
  std::pair<std::string, bool> bare_string(const Json& type, const std::string& terminator) {
    if (type.contains("enum")) {
      Rules options;
      for (const Json& option : type["enum"]) {
        if (fits(schema_, type, option)) options.push_back(literal(option.get<std::string>()));
      }
      if (!options.empty()) return {writer_.rule(choice(options)), false};
      nothing_fits();
    } else if (const std::optional<Regex> texts = string_texts(schema_, type)) {
      // An expression cannot also keep the terminator out, except by keeping out its first character.
      const CharacterSet mark = CharacterSet::of(terminator.substr(0, 1));
      bool narrowed = false;
      const std::string rule = texts->rule(writer_, [&](const CharacterSet& characters) {
        const CharacterSet safe = characters == mark ? characters : characters.without(mark);
        narrowed |= safe != characters;
        return safe.text();
      });
      if (!narrowed || schema_.strict()) return {rule, false};
    }
    return {writer_.text_without({&terminator, 1}), true};
  }

  std::optional<std::string> array(const Json& type) {
    const Json placed = type.value("prefixItems", Json::array());
    const Json rest = type.value("items", type.value("unevaluatedItems", Json(true)));
    const int64_t least = count_of(type, "minItems", 0);
    int64_t most = count_of(type, "maxItems", kUnbounded);
    if (schema_.cases(rest).empty() && (most == kUnbounded || most > std::ssize(placed))) most = std::ssize(placed);
    if (most != kUnbounded && least > most) return std::nullopt;
    if (type.value("uniqueItems", false) && most != 0 && most != 1) schema_.cannot_enforce("uniqueItems");

    // Written from the last item back. The first has no comma, so it always counts as placed.
    const Members around = brackets();
    int64_t count = std::max<int64_t>(std::ssize(placed), 1);
    std::string items;
    if (most == kUnbounded || most > count) {
      const std::string further = writer_.rule(around.separator + " " + item(rest));
      items = further + times(std::max<int64_t>(least - count, 0), most == kUnbounded ? most : most - count);
    } else {
      count = most;
    }
    while (count-- > 0) {
      const std::string next = item(count < std::ssize(placed) ? placed[count] : rest);
      items =
          writer_.rule(str("{} {} {}", count > 0 ? around.separator : "", next, items)) + (count < least ? "" : "?");
    }
    return writer_.rule(str("\"\" {} {} {}", around.open, items, around.close));
  }

  std::string key(const std::string& text, const Members& members) {
    return members.not_in_keys.empty() ? constant(text) : literal(text);
  }

  /// The rule for a member that is not listed, or none if there are to be no such members.
  std::optional<std::string> unlisted(const Json& type, const Rules& listed, const Members& members) {
    Json names = type.value("propertyNames", Json(true));
    Json values =
        type.value("additionalProperties", type.value("unevaluatedProperties", Json(!type.contains("properties"))));
    if (const Json patterns = type.value("patternProperties", Json::object()); !patterns.empty()) {
      if (patterns.size() > 1 || !listed.empty()) schema_.cannot_enforce("patternProperties", "it is not alone");
      names = {{"allOf", {names, {{"pattern", patterns.begin().key()}}}}};
      values = patterns.front();
    }
    const bool any_name = names == true || names == Json{{"type", "string"}};
    if (!any_name && (!listed.empty() || !members.not_in_keys.empty())) {
      schema_.cannot_enforce(type.contains("propertyNames") ? "propertyNames" : "patternProperties");
      if (!listed.empty()) return std::nullopt;
    }
    if (names == false || schema_.cases(values).empty()) return std::nullopt;
    if (members.not_in_keys.empty() && listed.empty()) {
      return writer_.rule(members.member(value({{"type", "string"}, {"allOf", Json::array({names})}}), values));
    }
    const CharacterSet alphabet = CharacterSet::all().without(CharacterSet({{0, 0x1F}, {'\\', '\\'}, {'"', '"'}}));
    const Regex keys = keys_other_than(listed, alphabet.without(CharacterSet::of(members.not_in_keys)));
    return writer_.rule(members.member(members.not_in_keys.empty() ? quoted(keys, '"') : keys.rule(writer_), values));
  }

  std::optional<std::string> object(const Json& type, const Members& members) {
    const Rules required = type.value("required", Rules());
    const std::set<std::string> needed(required.begin(), required.end());
    Rules listed;
    if (type.contains("properties")) {
      for (const auto& entry : type["properties"].get_ref<const Json::object_t&>()) listed.push_back(entry.first);
    }
    for (const std::string& name : needed) {
      if (std::ranges::find(listed, name) == listed.end()) listed.push_back(name);
    }
    if (notation_ == Notation::gemma) std::ranges::sort(listed);  // as its template shows them

    std::optional<std::string> extra = unlisted(type, listed, members);
    const int64_t least = count_of(type, "minProperties", 0);
    const int64_t most = count_of(type, "maxProperties", kUnbounded);
    if (least > std::max<int64_t>(std::ssize(needed), 1)) schema_.cannot_enforce("minProperties");
    if (most != kUnbounded && most < std::ssize(listed)) schema_.cannot_enforce("maxProperties");
    const int64_t most_extra = most == kUnbounded ? most : std::max<int64_t>(most - std::ssize(listed), 0);

    // Written from the last member back: `first` starts with one of the members so far, and `rest` follows another.
    std::string first;
    std::string rest;
    if (extra && most_extra != 0) {
      const std::string further = writer_.rule(members.separator + " " + *extra);
      const std::string more = most_extra == 1 ? "" : further + times(0, std::max(most_extra - 1, kUnbounded));
      first = writer_.rule(*extra + " " + more);
      rest = writer_.rule(further + times(0, most_extra));
    }
    for (auto name = listed.rbegin(); name != listed.rend(); ++name) {
      const Json part = Schema::member(type, *name);
      const bool optional = !needed.contains(*name);
      if (schema_.cases(part).empty() && (optional || schema_.strict())) {
        if (optional) continue;
        return std::nullopt;
      }
      const std::string member = writer_.rule(members.member(key(*name, members), part));
      first = writer_.rule(str("{} {}{}", member, rest, optional && !first.empty() ? str(" | {}", first) : ""));
      rest = writer_.rule(str("({} {}){} {}", members.separator, member, optional ? "?" : "", rest));
    }
    if (first.empty() && least > 0) return std::nullopt;
    if (!first.empty() && needed.empty() && least == 0) first += "?";
    return writer_.rule(str("\"\" {} {} {}", members.open, first, members.close));
  }

  GbnfWriter& writer_;
  std::map<std::string, std::string>& shared_;
  Schema schema_;
  std::string name_;
  Notation notation_;
  std::string gap_ = writer_.gap();
  std::map<std::string, std::string> own_;
  std::deque<std::pair<std::string, Json>> waiting_;
};

std::string ValueRules::json(const SchemaSource& schema) { return Walk(*this, schema, Notation::json).whole(); }

std::string ValueRules::arguments(const SchemaSource& schema, Notation notation) {
  Walk walk(*this, schema, notation);
  return walk.arguments(notation == Notation::python ? walk.keywords() : walk.braces());
}

std::string ValueRules::arguments(const SchemaSource& schema, const TaggedArguments& tags) {
  // Templates print the values between tags with Python's `str` or as JSON, and this notation has both.
  Walk walk(*this, schema, Notation::python);
  return walk.arguments(walk.tagged(tags));
}

}  // namespace inferrel::grammar
