#include "text/chat/normalizing.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "text/chat/rendering.h"

namespace inferrel::chat {
namespace {

using Messages = std::vector<Message>;

void append_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

/// A user's turn that we made of another role has this name until it is merged.
constexpr std::string_view kMade = "\x01";

Message made_user_turn(std::string content) {
  return {.role = "user", .content = std::move(content), .name = std::string(kMade)};
}

std::string id_for(const ToolCall& call, size_t number, const Habits& habits) {
  std::string id;
  for (const Pattern::Part& part : habits.format->id.parts()) {
    id += part.kind == Pattern::Kind::id ? std::to_string(number) : write({&part, 1}, call.name);
  }
  if (!id.empty()) return id;
  const auto is_plain = [](unsigned char byte) { return byte < 0x80 && std::isalnum(byte); };
  const bool fits =
      habits.takes_any_id ? !call.id.empty() : call.id.size() == 9 && std::ranges::all_of(call.id, is_plain);
  return fits ? call.id : str("call{:05}", number % 100'000);
}

/// Gives the results of one turn their calls' names and new ids, and their order, which is all that most templates
/// show.
void pair_results(Message& turn, std::span<Message> results, size_t& calls_so_far, const Habits& habits) {
  std::vector<ToolCall>& calls = turn.tool_calls;
  std::multimap<std::string, size_t> by_id;
  std::multimap<std::string, size_t> by_name;
  for (size_t index = 0; index < calls.size(); ++index) {
    by_id.emplace(calls[index].id, index);
    by_name.emplace(calls[index].name, index);
    calls[index].id = id_for(calls[index], calls_so_far++, habits);
  }
  std::vector<std::pair<size_t, Message>> placed;
  for (Message& result : results) {
    const bool named = result.tool_call_id.empty() && !result.name.empty();
    std::multimap<std::string, size_t>& waiting = named ? by_name : by_id;
    const std::string& key = named ? result.name : result.tool_call_id;
    size_t index = placed.size();
    if (const auto found = waiting.lower_bound(key); found != waiting.end() && found->first == key) {
      index = found->second;
      waiting.erase(found);
    }
    const ToolCall& call = calls[std::min(index, calls.size() - 1)];
    result.tool_call_id = call.id;
    result.name = call.name;
    placed.emplace_back(index, std::move(result));
  }
  std::ranges::stable_sort(placed, {}, &std::pair<size_t, Message>::first);
  for (size_t index = 0; index < results.size(); ++index) results[index] = std::move(placed[index].second);
}

Message result_as_user_turn(const Message& result) {
  return made_user_turn("<tool_response>\n" + result.content + "\n</tool_response>");
}

void add_exchange(Message turn, std::span<Message> results, const Habits& habits, Messages& out) {
  if (!habits.shows_calls) {
    append_paragraph(turn.content, write_calls(*habits.format, std::exchange(turn.tool_calls, {})));
  } else if (!habits.takes_reasoning_beside_content) {
    append_paragraph(turn.reasoning, std::exchange(turn.content, {}));
  }
  // A template that shows one call a turn gets a turn for each.
  const std::vector<ToolCall> calls = habits.shows_parallel_calls ? std::vector<ToolCall>() : turn.tool_calls;
  if (!calls.empty()) turn.tool_calls.resize(1);
  out.push_back(std::move(turn));
  for (size_t index = 0; index < std::max(results.size(), calls.size()); ++index) {
    if (index > 0 && index < calls.size()) out.push_back({"assistant", "", "", {calls[index]}});
    if (index < results.size()) {
      out.push_back(habits.shows_results ? std::move(results[index]) : result_as_user_turn(results[index]));
    }
  }
}

Messages with_tool_turns_fitted(Messages messages, const Habits& habits) {
  Messages out;
  size_t calls_so_far = 0;
  for (auto message = messages.begin(); message != messages.end();) {
    Message& turn = *message++;
    if (turn.tool_calls.empty()) {
      // A result whose call has been trimmed away would make many templates fail.
      out.push_back(turn.role == "tool" ? result_as_user_turn(turn) : std::move(turn));
      continue;
    }
    const auto end = std::find_if(message, messages.end(), [](const Message& next) { return next.role != "tool"; });
    const std::span results(std::exchange(message, end), end);
    pair_results(turn, results, calls_so_far, habits);
    add_exchange(std::move(turn), results, habits, out);
  }
  return out;
}

/// A system message that the template has no place for goes where it is, as the user's.
Messages with_system_fitted(Messages messages, const std::string& instructions, const Habits& habits) {
  Messages out;
  auto message = messages.begin();
  for (; message != messages.end() && message->role == "system"; ++message) {
    if (out.empty()) out.push_back({"system", ""});
    append_paragraph(out[0].content, message->content);
  }
  if (out.empty() && !instructions.empty()) out.push_back({"system", ""});
  if (!out.empty()) append_paragraph(out[0].content, instructions);
  if (!out.empty() && !habits.first_system) out[0] = made_user_turn(std::move(out[0].content));
  for (; message != messages.end(); ++message) {
    const bool misplaced = message->role == "system" && !habits.later_system;
    out.push_back(misplaced ? made_user_turn(std::move(message->content)) : std::move(*message));
  }
  return out;
}

Messages with_turns_alternating(Messages messages, const Habits& habits) {
  Messages out;
  for (Message& message : messages) {
    const std::string previous = out.empty() ? "system" : out.back().role;
    const bool mergeable = message.role == previous && previous != "system" && previous != "tool";
    if (mergeable && out.back().tool_calls.empty() &&
        (!habits.repeats_roles || message.name == kMade || out.back().name == kMade)) {
      append_paragraph(out.back().content, message.content);
      append_paragraph(out.back().reasoning, message.reasoning);
      out.back().tool_calls = std::move(message.tool_calls);
      continue;
    }
    if (message.role == "assistant" && previous == "system" && !habits.repeats_roles) out.push_back({"user", "."});
    if (message.role == "user" && previous == "tool" && !habits.takes_user_after_result)
      out.push_back({"assistant", "."});
    out.push_back(std::move(message));
  }
  for (Message& message : out) {
    if (message.name == kMade) message.name.clear();
  }
  return out;
}

}  // namespace

Conversation normalized(Conversation conversation, const Habits& habits) {
  Messages& messages = conversation.messages;
  for (Message& message : messages) {
    if (message.role == "developer") message.role = "system";
    if (message.role == "function") message.role = "tool";
  }
  std::string instructions;
  if (!habits.lists_tools && !conversation.tools.empty()) {
    instructions = tool_instructions(*habits.format, std::exchange(conversation.tools, {}));
  }
  messages = with_tool_turns_fitted(std::move(messages), habits);
  messages = with_system_fitted(std::move(messages), instructions, habits);
  messages = with_turns_alternating(std::move(messages), habits);
  return conversation;
}

}  // namespace inferrel::chat
