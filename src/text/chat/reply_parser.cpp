#include "text/chat/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/json_text.h"

namespace inferrel::chat {
namespace {

using Kind = TextEvent::Kind;
using Start = ReplyShape::Start;

}  // namespace

ReplyParser::ReplyParser(ReplyShape shape, Sink sink)
    : shape_(std::move(shape)),
      format_(*shape_.format),
      sink_(std::move(sink)),
      first_calls_(shape_.tools.empty() ? std::vector<Pattern>() : format_.first_calls()),
      state_(shape_.start == Start::reasoning ? State::reasoning : State::content),
      at_start_(shape_.start != Start::midway) {
  // An answer of a given form may hold any text, so markup counts only before it.
  if (shape_.form.kind != AnswerForm::Kind::free && !shape_.form_is_whole) return;
  for (const std::vector<Pattern>& patterns : {first_calls_, format_.answer, format_.ignored}) {
    for (const Pattern& pattern : patterns) {
      if (pattern.is_tagged()) markup_starts_ += pattern.opening()[0];
    }
  }
}

void ReplyParser::push(std::string_view text) {
  rest_ = buffer_ += text;
  while (!rest_.empty() && step()) {
  }
  buffer_.erase(0, buffer_.size() - rest_.size());
  flush();
}

void ReplyParser::finish() {
  finishing_ = true;
  push("");
  if (state_ == State::content && !after_markup_) output(Kind::content) += std::exchange(space_, {});
  flush();
}

bool ReplyParser::read_arguments(auto& reader) {
  rest_.remove_prefix(reader.read(rest_, output(Kind::call_arguments)));
  if (reader.done()) state_ = State::tail;
  return reader.done();
}

bool ReplyParser::step() {
  switch (state_) {
    case State::content: return read_content();
    case State::reasoning: return read_reasoning();
    case State::arguments: return read_arguments(reader_);
    case State::elements: return elements_ && read_arguments(*elements_);
    case State::parameters: return read_parameters();
    case State::value: return read_value();
    case State::tail: return read_tail();
    case State::between_calls: return read_between_calls();
    default: return false;
  }
}

ReplyParser::Result ReplyParser::take(Pattern::Parts parts, Match* found) {
  const Match result = match(parts, rest_);
  if (result.result == Result::yes) rest_.remove_prefix(result.size);
  if (found) *found = result;
  if (result.result != Result::maybe || !finishing_ || (state_ != State::content && state_ != State::reasoning)) {
    return result.result;
  }
  // At the end, markup that is cut short is dropped once its tag is whole, and is text before that.
  const std::string& opening = Pattern::opening_of(parts);
  return opening.size() > 1 && rest_.starts_with(opening) ? Result::maybe : Result::no;
}

bool ReplyParser::take_space() {
  const size_t size = std::min(rest_.find_first_not_of(kWhiteSpace), rest_.size());
  space_ += rest_.substr(0, size);
  rest_.remove_prefix(size);
  return size > 0;
}

/// At least one byte, and then all before the next of `stops`.
std::string_view ReplyParser::take_text(std::string_view stops) {
  const std::string_view text = rest_.substr(0, rest_.find_first_of(stops, 1));
  rest_.remove_prefix(text.size());
  return text;
}

bool ReplyParser::read_content() {
  if (at_start_ && take_space()) return true;
  if (at_start_ || markup_starts_.find(rest_[0]) != std::string::npos) {
    if (const Result result = take_markup(); result != Result::no) return result == Result::yes;
  }
  write_text(Kind::content, take_text(markup_starts_), !first_calls_.empty());
  return true;
}

ReplyParser::Result ReplyParser::take_markup() {
  const auto taken = [&](Result result) {
    if (result == Result::yes) {
      space_.clear();
      at_start_ = after_markup_ = true;
    }
    return result;
  };
  if (at_start_) {
    const Result opened = take(shape_.thinking->open.parts());
    if (opened == Result::yes) state_ = State::reasoning;
    if (opened != Result::no) return taken(opened);
    if (const Result closed = take(shape_.thinking->close.parts()); closed != Result::no) return taken(closed);
  }
  if (const Result called = take_call(first_calls_, at_start_); called != Result::no) return called;
  for (const std::vector<Pattern>* patterns : {&format_.answer, &format_.ignored}) {
    for (const Pattern& pattern : *patterns) {
      if (const Result result = take(pattern.parts()); result != Result::no) return taken(result);
    }
  }
  return Result::no;
}

bool ReplyParser::read_reasoning() {
  if (at_start_) {
    if (take_space()) return true;
    // A model may open its reasoning although the prompt has done so.
    after_markup_ = true;
    if (const Result again = take(shape_.thinking->open.parts()); again != Result::no) return again == Result::yes;
  }
  const Pattern& close = shape_.thinking->close;
  const Result closed = take(close.parts());
  if (closed == Result::no) write_text(Kind::reasoning, take_text(close.opening().substr(0, 1)), true);
  if (closed == Result::yes) {
    state_ = State::content;
    at_start_ = after_markup_ = true;
  }
  return closed != Result::maybe;
}

/// `anywhere`: patterns that open with ordinary text count too.
ReplyParser::Result ReplyParser::take_call(const std::vector<Pattern>& patterns, bool anywhere) {
  for (const Pattern& pattern : patterns) {
    if (!anywhere && !pattern.is_tagged()) continue;
    const std::string_view before = rest_;
    Match head;
    const Result result = take(pattern.head(), &head);
    if (result == Result::maybe) return result;
    if (result == Result::no) continue;

    const State state = pattern.has(Pattern::Kind::parameters)   ? State::parameters
                        : format_.notation == Notation::elements ? State::elements
                                                                 : State::arguments;
    if (rest_.empty() && state == State::arguments) {
      rest_ = before;
      return Result::maybe;
    }
    const bool opens = state != State::arguments || rest_.starts_with(format_.notation == Notation::python ? '(' : '{');
    const bool known = std::ranges::find(shape_.tools, head.word, &Tool::name) != shape_.tools.end();
    if (!opens || (!known && !pattern.is_tagged() && format_.open.empty())) {
      rest_ = before;
      continue;
    }
    begin_call(head.word, state);
    return Result::yes;
  }
  return Result::no;
}

void ReplyParser::begin_call(std::string_view name, State state) {
  state_ = calls_ > 0 && !shape_.parallel ? State::ended : state;
  if (ended()) return;
  flush();
  sink_({Kind::call_start, name, calls_++});
  if (state == State::arguments) {
    reader_ = ValueReader(format_.notation);
    return;
  }
  const auto tool = std::ranges::find(shape_.tools, name, &Tool::name);
  const std::string_view schema = tool == shape_.tools.end() ? std::string_view() : tool->parameters;
  types_ = &types_by_tool_.try_emplace(std::string(name), schema).first->second;
  elements_.emplace(*types_);
  arguments_ = 0;
  output(Kind::call_arguments) += '{';
}

bool ReplyParser::read_parameters() {
  for (const Pattern* pattern : {&format_.quoted_parameter, &format_.parameter}) {
    Match head;
    if (!pattern->empty() && take(pattern->head(), &head) == Result::maybe) return false;
    if (head.result == Result::no) continue;
    const std::string key(head.word);
    if (pattern == &format_.quoted_parameter) head.is_string = true;
    output(Kind::call_arguments) += (arguments_++ > 0 ? "," : "") + json_string(key) + ":";
    value_ = TaggedValue(head.is_string ? Types{*head.is_string ? "string" : "null"} : types_->at({&key, 1}));
    parameter_ = pattern;
    state_ = State::value;
    return true;
  }
  if (take_tail() == Result::maybe) return false;
  output(Kind::call_arguments) += '}';
  return true;
}

bool ReplyParser::read_value() {
  const Pattern::Parts tail = parameter_->tail();
  const Result result = take(tail);
  if (result == Result::no) {
    value_.push(take_text(std::string{'\n', Pattern::opening_of(tail)[0]}), output(Kind::call_arguments));
  } else if (result == Result::yes) {
    value_.finish(output(Kind::call_arguments));
    state_ = State::parameters;
  }
  return result != Result::maybe;
}

/// A call that lacks its tail is over all the same.
ReplyParser::Result ReplyParser::take_tail() {
  Result result = Result::no;
  for (auto call = format_.calls.begin(); call != format_.calls.end() && result == Result::no; ++call) {
    result = take(call->tail());
  }
  if (result != Result::maybe) state_ = State::between_calls;
  return result;
}

bool ReplyParser::read_tail() { return take_tail() != Result::maybe; }

bool ReplyParser::read_between_calls() {
  if (take_space()) return true;
  Result result = format_.close.empty() ? Result::no : take(format_.close.parts());
  if (result == Result::no) {
    result = take_call(format_.calls, true);
    if (result == Result::no && !format_.separator.opening().empty()) result = take(format_.separator.parts());
    if (result == Result::yes) return true;
  }
  if (result == Result::maybe) return false;
  state_ = State::content;
  at_start_ = after_markup_ = true;
  return true;
}

/// White space beside markup belongs to the markup.
void ReplyParser::write_text(Kind kind, std::string_view text, bool hold_space) {
  if (std::exchange(after_markup_, false)) space_.clear();
  at_start_ = false;
  const size_t kept = hold_space ? text.find_last_not_of(kWhiteSpace) + 1 : text.size();
  if (kept > 0) (output(kind) += std::exchange(space_, {})) += text.substr(0, kept);
  space_ += text.substr(kept);
}

std::string& ReplyParser::output(Kind kind) {
  if (kind != output_kind_) flush();
  output_kind_ = kind;
  return output_;
}

void ReplyParser::flush() {
  if (!output_.empty()) sink_({output_kind_, output_, std::max(calls_ - 1, 0)});
  output_.clear();
}

}  // namespace inferrel::chat
