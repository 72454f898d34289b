#include "text/chat/habits.h"

#include "base/error.h"
#include "base/strings.h"
#include "text/chat/rendering.h"
#include "text/chat/reply_parser.h"

namespace inferrel::chat {
namespace {

using Messages = std::vector<Message>;

// Words that no template has of its own.
const Message kSystem{"system", "Qsystem"};
const Message kQuestion{"user", "Qquestion"};
const Message kAnswer{"assistant", "Qanswer"};
const Message kFollowUp{"user", "Qfollowup"};
const Tool kTool{"qtool", "Qdescription",
                 R"({"type":"object","properties":{"qkey":{"type":"string","description":"Q"}},"required":["qkey"]})"};
constexpr std::string_view kArguments = R"({"qkey":"Qfirst"})";

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// A question, a call and its result.
Messages exchange(const std::string& id = "qcall0001") {
  return {kQuestion,
          {"assistant", "", "", {{id, kTool.name, std::string(kArguments)}}},
          {"tool", "Qresult", "", {}, id, kTool.name}};
}

Messages joined(Messages first, const Messages& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Whether a format's parser finds the call in what a template made of it.
bool reads_back(const Format& format, std::string_view prompt, std::string_view turn_header) {
  const size_t value = prompt.find("Qfirst");
  if (value == std::string_view::npos) return false;
  const size_t turn = prompt.rfind(kQuestion.content, value);
  if (turn == std::string_view::npos) return false;
  for (const Pattern& call : format.first_calls()) {
    const size_t start = prompt.substr(0, value).find(call.opening(), turn);
    if (start == std::string_view::npos) continue;
    // A bare call must start its turn, since other families write the same object inside tags of their own.
    if (!call.is_tagged() && !trimmed(prompt.substr(0, start)).ends_with(turn_header)) continue;
    std::string found;
    ReplyParser parser({&format, &format.thinking, ReplyShape::Start::answer, "", {kTool}},
                       [&](const TextEvent& event) {
                         if (event.kind != TextEvent::Kind::content && event.call == 0) found += event.text;
                       });
    parser.push(prompt.substr(start));
    std::erase_if(found, [](char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; });
    if (found == kTool.name + std::string(kArguments)) return true;
  }
  return false;
}

class Trials {
 public:
  explicit Trials(const ChatTemplate& chat_template) : template_(chat_template) {}

  Habits run() {
    const bool plain = !text({kQuestion}, false).empty();
    if (plain) try_roles();
    if (plain || !text({kQuestion}, true).empty()) try_tools();
    find_thinking();
    return habits_;
  }

 private:
  /// Empty if the template refuses.
  std::string text(Messages messages, bool with_tools) const try {
    return render(template_, habits_, {std::move(messages), std::vector(with_tools ? 1 : 0, kTool)}).text;
  } catch (const Error&) {
    return "";
  }

  void try_roles() {
    const std::string chat = text({kSystem, kQuestion, kAnswer, kFollowUp}, false);
    habits_.first_system = holds(chat, kSystem.content);
    const std::string later = text({kQuestion, kAnswer, kSystem, kFollowUp}, false);
    habits_.later_system = holds(later.substr(std::min(later.find(kAnswer.content), later.size())), kSystem.content);
    habits_.repeats_roles = holds(text({kQuestion, kFollowUp}, false), kFollowUp.content);

    const std::string turns = habits_.first_system ? chat : text({kQuestion, kAnswer, kFollowUp}, false);
    for (const auto& [before, after] :
         {std::pair(&kSystem, &kQuestion), {&kQuestion, &kAnswer}, {&kAnswer, &kFollowUp}}) {
      const size_t begin = turns.find(before->content);
      const size_t end = turns.find(after->content);
      if (begin < end && end != std::string::npos) {
        habits_.separators.push_back(turns.substr(begin, end - begin).substr(before->content.size()));
      }
    }
  }

  void try_tools() {
    find_format();
    if (!habits_.own_format) return;
    // Some templates list the tools again in each system message.
    const std::string later = text({kQuestion, kAnswer, kSystem, kFollowUp}, true);
    const size_t answer = std::min(later.find(kAnswer.content), later.size());
    habits_.later_system &=
        !holds(later.substr(0, answer), kTool.description) || !holds(later.substr(answer), kTool.description);
    habits_.lists_tools = holds(text({kQuestion}, true), kTool.description);
    const Messages written = {kQuestion, kAnswer, exchange().back()};
    habits_.shows_results = holds(text(habits_.shows_calls ? exchange() : written, true), "Qresult");
    if (!habits_.shows_calls) return;

    habits_.first_system &= holds(text(joined({kSystem}, exchange()), true), kSystem.content);
    habits_.takes_any_id = !text(exchange("call_ab-12"), true).empty();
    habits_.takes_user_after_result = !text(joined(exchange(), {kFollowUp}), true).empty();
    Messages twice = joined(exchange(), {exchange("qcall0002").back()});
    twice[1].tool_calls.push_back({"qcall0002", kTool.name, R"({"qkey":"Qsecond"})"});
    habits_.shows_parallel_calls = holds(text(twice, true), "Qsecond");
    Messages explained = exchange();
    explained[1].content = explained[1].reasoning = kAnswer.content;
    habits_.takes_reasoning_beside_content = !text(explained, true).empty();
  }

  void find_format() {
    const auto choose = [&](const auto& fits) {
      for (const Format& format : all_formats()) {
        if (habits_.own_format || !fits(format)) continue;
        habits_.format = &format;
        habits_.own_format = true;
      }
    };
    const std::string asked = text({kQuestion}, true);
    const size_t question = asked.rfind(kQuestion.content);
    if (question == std::string::npos) return;
    const std::string turn_header = trimmed(asked.substr(question + kQuestion.content.size()));
    for (const bool as_text : {false, true}) {
      habits_.takes_arguments_as_text = as_text;
      const std::string prompt = text(exchange(), true);
      choose([&](const Format& format) { return reads_back(format, prompt, turn_header); });
      habits_.shows_calls = habits_.own_format;
      if (habits_.shows_calls) return;
    }
    choose([&](const Format& format) { return !format.sign.empty() && holds(template_.source(), format.sign); });
  }

  void find_thinking() {
    // Some templates put their tags together, so that only a prompt has them whole.
    const std::string all = template_.source() + text({kQuestion}, false);
    const auto choose = [&](const Thinking& thinking, bool by_close) {
      if (habits_.can_think || !holds(all, (by_close ? thinking.close : thinking.open).opening())) return;
      habits_.thinking = &thinking;
      habits_.can_think = true;
    };
    choose(habits_.format->thinking, false);
    for (const Format& format : all_formats()) choose(format.thinking, false);
    choose(habits_.format->thinking, true);
    choose(generic_format().thinking, true);
  }

  const ChatTemplate& template_;
  Habits habits_;
};

}  // namespace

Habits Habits::of(const ChatTemplate& chat_template) { return Trials(chat_template).run(); }

}  // namespace inferrel::chat
