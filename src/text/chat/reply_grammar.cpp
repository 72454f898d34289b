#include "text/chat/reply_grammar.h"

#include <algorithm>

#include "base/error.h"
#include "text/grammar/gbnf_reader.h"
#include "text/grammar/regex.h"
#include "text/grammar/value_rules.h"

namespace inferrel::chat {
namespace {

using grammar::choice;
using grammar::literal;
using Form = AnswerForm::Kind;
using Kind = Pattern::Kind;
using Rules = std::vector<std::string>;
using Start = ReplyShape::Start;

constexpr size_t kMostFormBytes = 512 << 10;
constexpr std::string_view kAnyObject = R"({"type":"object"})";
constexpr std::string_view kEmptyObject = R"({"type":"object","properties":{}})";

class ReplyRules {
 public:
  explicit ReplyRules(const ReplyShape& shape) : shape_(shape) {}

  std::string root() {
    const std::string rest = after_reasoning();
    if (shape_.start == Start::midway || shape_.form_is_whole) return writer_.rule(rest);
    // A free reply is parsed for reasoning whatever the prompt says, and a call in there is no call.
    const bool is_free = shape_.form.kind == Form::free && !shape_.must_call;
    if (shape_.start == Start::answer && !is_free) return writer_.rule(rest);
    const Pattern& close = shape_.thinking->close;
    const std::string text = writer_.text_without({&close.opening(), 1});
    const std::string end = parts(close.parts()) + " " + gap_;
    if (shape_.start == Start::reasoning) return writer_.rule(str("{} {} {}", text, end, rest));
    // Some models say that they will not reason by closing what they never opened.
    const std::string lead = writer_.regex(R"(\n{0,2})");
    return writer_.rule(str("({} ({} {})? {})? {}", lead, parts(shape_.thinking->open.parts()), text, end, rest));
  }

  const std::string& gbnf() const { return writer_.text(); }

 private:
  std::string after_reasoning() {
    if (shape_.form_is_whole) return form();
    if (shape_.must_call) return calls();
    if (shape_.form.kind == Form::free) return has_strict_bare_calls() ? call_or_prose() : free_text();
    Rules headers;
    if (shape_.start != Start::midway) {
      for (const Pattern& header : shape_.format->answer) headers.push_back(parts(header.parts()));
    }
    const std::string answer = (headers.empty() ? "" : choice(headers) + " ") + form();
    const bool is_json = shape_.form.kind == Form::json_object || shape_.form.kind == Form::json_schema;
    return is_json && !shape_.tools.empty() && shape_.start != Start::midway ? choice(Rules{answer, calls()}) : answer;
  }

  std::string form() {
    const std::string& text = shape_.form.text;
    if (text.size() > kMostFormBytes)
      fail("the constraint is larger than {} KiB; make it smaller", kMostFormBytes >> 10);
    switch (shape_.form.kind) {
      case Form::json_schema: return values_.json({text, "the JSON schema", true});
      case Form::regex: return expression(text).rule(writer_);
      case Form::gbnf: return grammar::read_gbnf(text, writer_);
      default: return values_.json({kAnyObject, "", true});
    }
  }

  static grammar::Regex expression(const std::string& source) try {
    return grammar::Regex::parse(source, true);
  } catch (const Error& error) {
    fail("the regular expression cannot be enforced: {}; change it", error.what());
  }

  /// Any text, in which the opening of a call must be followed by a whole one.
  std::string free_text() {
    std::map<std::string, Rules> rests;
    for (const Pattern& call : shape_.format->first_calls()) {
      if (!call.is_tagged()) continue;
      Rules& options = rests[call.opening()];
      if (!shape_.must_not_call) options.push_back(one_call(call, 1) + " " + further_calls());
    }
    Rules openings;
    std::map<std::string, std::string> rule_after;
    for (const auto& [opening, options] : rests) {
      openings.push_back(opening);
      if (!options.empty()) rule_after[opening] = writer_.rule(choice(options));
    }
    if (shape_.must_not_call) return writer_.text_without(openings);
    return writer_.text_with(rule_after, shape_.parallel) + (shape_.parallel ? "" : " " + gap_);
  }

  bool has_strict_bare_calls() const {
    return shape_.start != Start::midway && !shape_.format->first_calls()[0].is_tagged() &&
           std::ranges::any_of(shape_.tools, &Tool::strict);
  }

  /// No tag announces a bare call, so other replies may not start as one does.
  std::string call_or_prose() {
    const std::string prose = str("{} {} {}", gap_, writer_.regex(R"([^{< \n\r\t])"), free_text());
    return choice(Rules{calls(), prose});
  }

  std::string calls() {
    Rules options;
    for (const Pattern& call : shape_.format->first_calls()) options.push_back(one_call(call, 0));
    return writer_.rule(str("{0} {1} {2} {0}", gap_, choice(options), further_calls()));
  }

  std::string further_calls() {
    const Format& format = *shape_.format;
    // In free text, calls that nothing encloses each start afresh.
    const bool start_afresh = format.open.empty() && !shape_.must_call && shape_.form.kind == Form::free;
    if (!shape_.parallel || start_afresh) return parts(format.close.parts());
    Rules options;
    for (const Pattern& call : format.calls) options.push_back(one_call(call, 0));
    const std::string further = writer_.rule(parts(format.separator.parts()) + " " + choice(options));
    return further + "* " + parts(format.close.parts());
  }

  /// A call of any tool, without the pattern's first `skipped` parts.
  std::string one_call(const Pattern& call, size_t skipped) {
    if (names_by_arguments_.empty()) {
      for (const Tool& tool : shape_.tools) names_by_arguments_[arguments(tool)].push_back(literal(tool.name));
    }
    Rules options;
    for (const auto& [rule, names] : names_by_arguments_) {
      options.push_back(parts(call.head().subspan(skipped), writer_.rule(choice(names))) + " " + rule);
    }
    return writer_.rule(choice(options) + " " + parts(call.tail()));
  }

  /// A model that calls of its own accord is held only to the syntax, unless the tool is strict: a schema's grammar
  /// fixes the order of arguments, and a model that wants another order would lose some.
  std::string arguments(const Tool& tool) {
    const std::string_view own = tool.parameters.empty() ? kEmptyObject : tool.parameters;
    const grammar::SchemaSource schema{tool.strict || shape_.must_call ? own : kAnyObject,
                                       str("the parameters of tool \"{}\"", tool.name), tool.strict};
    const Pattern& parameter = shape_.format->parameter;
    if (parameter.empty()) return values_.arguments(schema, shape_.format->notation);
    const auto argument = [&](const std::string& key, const std::string& value, bool is_text, bool is_free) {
      // Any text may have the newlines beside it or not.
      return str("{} {} {}", parts(parameter.head(), key, is_text, is_free), value,
                 parts(parameter.tail(), "", is_text, is_free));
    };
    return values_.arguments(schema, {argument, Pattern::opening_of(parameter.tail())});
  }

  std::string parts(Pattern::Parts list, const std::string& word = "", bool is_string = false,
                    bool no_newlines = false) {
    std::string text = literal("");
    for (const Pattern::Part& part : list) {
      text += ' ';
      switch (part.kind) {
        case Kind::gap: text += gap_; break;
        case Kind::newline: text += no_newlines ? "" : literal("\n"); break;
        case Kind::id: text += writer_.regex(R"([\w-]{1,40})"); break;
        case Kind::is_string: text += literal(is_string ? "true" : "false"); break;
        case Kind::text: text += literal(part.text); break;
        default: text += word;
      }
    }
    return text;
  }

  const ReplyShape& shape_;
  grammar::GbnfWriter writer_;
  grammar::ValueRules values_{writer_};
  std::string gap_ = writer_.gap();
  std::map<std::string, Rules> names_by_arguments_;
};

}  // namespace

std::optional<grammar::Matcher> reply_matcher(const ReplyShape& shape, const grammar::Compiler& compiler) {
  const bool has_form = shape.form.kind != Form::free;
  if (!has_form && shape.tools.empty() && !shape.must_not_call) return std::nullopt;
  ReplyRules rules(shape);
  const std::string root = rules.root();
  grammar::Matcher matcher = compiler.matcher(rules.gbnf(), root);
  if (has_form && !shape.must_call && !shape.form_is_whole && !matcher.advance(shape.begun)) {
    fail("the final assistant message does not begin an answer of the given form; change one of them");
  }
  return matcher;
}

}  // namespace inferrel::chat
