#include "text/chat/prompter.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "text/chat/normalizing.h"
#include "text/chat/rendering.h"
#include "text/json_text.h"
#include "text/tokenizers/vocabulary.h"

namespace inferrel::chat {
namespace {

using Start = ReplyShape::Start;
constexpr size_t kNowhere = std::string_view::npos;
constexpr size_t kMostTools = 4096;
constexpr size_t kLongestName = 256;

void append_literal(MarkedText& prompt, std::string_view text) {
  if (text.empty()) return;
  const size_t begin = prompt.text.size();
  if (prompt.literal.empty() || prompt.literal.back().end != begin) prompt.literal.push_back({begin, begin});
  prompt.text += text;
  prompt.literal.back().end = prompt.text.size();
}

/// Whether the template's own text ends the prompt with this markup, white space aside.
bool ends_with(const MarkedText& prompt, const Pattern& markup) {
  const std::string_view own =
      std::string_view(prompt.text).substr(prompt.literal.empty() ? 0 : prompt.literal.back().end);
  return trimmed(own).ends_with(trimmed(write(markup.parts())));
}

void check_name(const Tool& tool, const Format& format) {
  const Pattern::Parts head = format.calls[0].head();
  const bool plain = tool.name.size() <= kLongestName && json_string(tool.name).size() == tool.name.size() + 2;
  if (!plain || match(head, write(head, tool.name) + "(").word != tool.name || tool.name.empty()) {
    fail("this model cannot call a tool named {}; use up to {} letters, digits, '_', '-' and '.'",
         json_string(tool.name.substr(0, kLongestName)), kLongestName);
  }
}

}  // namespace

void Prompter::choose_tools(Conversation& conversation, ReplyShape& reply) const {
  std::vector<Tool>& tools = conversation.tools;
  if (tools.size() > kMostTools) fail("there are {} tools; give at most {}", tools.size(), kMostTools);
  for (const Tool& tool : tools) check_name(tool, *habits_.format);
  reply.parallel = conversation.parallel_tool_calls;
  reply.must_call = conversation.tool_choice == ToolChoice::required || conversation.tool_choice == ToolChoice::named;
  if (conversation.tool_choice == ToolChoice::named) {
    const auto chosen = std::ranges::find(tools, conversation.chosen_tool, &Tool::name);
    if (chosen == tools.end())
      fail("tool_choice names {}, which is not among the tools", json_string(conversation.chosen_tool));
    reply.tools = {*chosen};
    reply.parallel = false;
  } else if (conversation.tool_choice != ToolChoice::none) {
    if (reply.must_call && tools.empty()) fail("tool_choice requires a call, but there are no tools; give some");
    reply.tools = tools;
  } else if (habits_.format->first_calls()[0].is_tagged()) {
    reply.must_not_call = !tools.empty();
  } else {
    tools.clear();  // a bare call cannot be forbidden, so the model is not to hear of any
  }
}

/// Appends what the caller has begun of the reply, and notes where that leaves the model.
void Prompter::begin_reply(const Message& begun, std::optional<bool> thinking, Turn& turn) const {
  MarkedText& prompt = turn.prompt;
  const Thinking& marks = *habits_.thinking;
  const std::vector<Pattern>& headers = habits_.format->answer;
  bool is_open = ends_with(prompt, marks.open);
  // A model with channels starts every message as it starts the one after its reasoning.
  bool is_closed = headers.empty() && ends_with(prompt, marks.close);

  std::string_view reasoning = begun.reasoning;
  std::string_view content = begun.content;
  bool reasons = !reasoning.empty() && habits_.can_think;
  bool closes = !content.empty() || (thinking == false && !reasons);
  if (const std::string& open = marks.open.opening(); content.starts_with(open)) {
    const size_t close = content.find(marks.close.opening());
    reasoning = content.substr(0, close).substr(open.size());
    content = close == kNowhere ? "" : content.substr(close + marks.close.opening().size());
    reasons = true;
    closes = close != kNowhere;
  }
  if (reasons && !is_closed) {
    if (!std::exchange(is_open, true)) prompt.text += write(marks.open.parts());
    append_literal(prompt, reasoning);
  }
  if (is_open && closes) {
    prompt.text += write(marks.close.parts());
    is_open = false;
    is_closed = true;
  }
  if (!content.empty() && !headers.empty()) prompt.text += write(headers[0].parts());
  append_literal(prompt, content);

  const size_t answer = content.find_first_not_of(kWhiteSpace);
  if (answer != kNowhere) turn.reply.begun = content.substr(answer);
  const bool may_think = habits_.can_think && !is_closed && thinking != false;
  turn.reply.start = is_open              ? Start::reasoning
                     : answer != kNowhere ? Start::midway
                     : may_think          ? Start::open
                                          : Start::answer;
}

Prompter::Turn Prompter::prepare(Conversation conversation, AnswerForm form) const {
  std::vector<Message>& messages = conversation.messages;
  if (messages.empty()) fail("messages is empty; give at least one");
  Message begun;
  if (conversation.continue_final_message && messages.size() > 1 && messages.back().role == "assistant" &&
      messages.back().tool_calls.empty()) {
    begun = std::move(messages.back());
    messages.pop_back();
  }

  Turn turn{.prompt = {}, .reply = {habits_.format, habits_.thinking}};
  choose_tools(conversation, turn.reply);
  const std::optional<bool> thinking = wants_thinking(conversation);
  turn.prompt = render(template_, habits_, normalized(std::move(conversation), habits_));
  begin_reply(begun, thinking, turn);

  std::vector<Pattern> markers = habits_.format->first_calls();
  markers.insert(markers.end(), {habits_.thinking->open, habits_.thinking->close});
  markers.insert(markers.end(), habits_.format->answer.begin(), habits_.format->answer.end());
  turn.reply.form_is_whole =
      form.kind == AnswerForm::Kind::gbnf && std::ranges::any_of(markers, [&](const Pattern& marker) {
        return marker.is_tagged() && form.text.find(marker.opening()) != kNowhere;
      });
  turn.reply.form = std::move(form);
  return turn;
}

std::string Prompter::markup() const {
  std::string all = write(habits_.thinking->open.parts()) + " " + write(habits_.thinking->close.parts());
  for (const std::string& text : habits_.format->texts()) all += " " + text;
  all += write(habits_.format->calls[0].head());  // a token may span a tag and the white space after it
  return all;
}

TurnFinder::TurnFinder(const Habits& habits, const Tokenizer& tokenizer) {
  for (const std::string& separator : habits.separators) {
    std::vector<Token> tokens = tokenizer.encode(separator, {.add_special = false});
    const auto tag =
        std::ranges::find_if(tokens, [&](Token token) { return tokenizers::is_tag(tokenizer.spelling(token)); });
    if (tag != tokens.end()) {
      marks_.push_back({*tag});
    } else if (tokens.size() > 2) {
      marks_.emplace_back(tokens.begin() + 1, tokens.end() - 1);  // the ends may merge with the turns' text
    }
  }
}

std::vector<int64_t> TurnFinder::find(std::span<const Token> prompt) const {
  std::vector<int64_t> places;
  for (size_t at = 1; at < prompt.size(); ++at) {
    const auto starts_here = [&](const std::vector<Token>& mark) {
      return std::ranges::mismatch(mark, prompt.subspan(at)).in1 == mark.end();
    };
    if (std::ranges::any_of(marks_, starts_here)) places.push_back(static_cast<int64_t>(at) + 1);
  }
  return places;
}

}  // namespace inferrel::chat
