// Prepares prompts, and reads and constrains replies, for the Python tests.
//
// Each line of standard input is a JSON object with a `template` and a conversation, whose fields have the names of
// Conversation's. The answer has the `prompt`, or an `error`, and whatever these further fields ask for:
//
// - `replies`: whether the grammar allows each, and its events. They must be the same however the reply is cut.
// - `samples`: that many replies of a model that picks tokens at random. It needs the `folder` of a tokenizer.

#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "loading/checkpoint.h"
#include "text/chat/prompter.h"
#include "text/chat/reply_grammar.h"
#include "text/chat/reply_stream.h"
#include "text/grammar/token_matcher.h"

namespace inferrel {
namespace {

using Json = nlohmann::ordered_json;

Conversation conversation_of(const Json& json) {
  Conversation result;
  for (const Json& message : json.at("messages")) {
    result.messages.push_back({message.at("role"),
                               message.value("content", ""),
                               message.value("reasoning", ""),
                               {},
                               message.value("tool_call_id", ""),
                               message.value("name", "")});
    for (const Json& call : message.value("tool_calls", Json::array())) {
      result.messages.back().tool_calls.push_back({call.value("id", ""), call.at("name"), call.at("arguments")});
    }
  }
  for (const Json& tool : json.value("tools", Json::array())) {
    result.tools.push_back(
        {tool.at("name"), tool.value("description", ""), tool.value("parameters", ""), tool.value("strict", false)});
  }
  result.tool_choice = json.value("tool_choice", ToolChoice::automatic);
  result.chosen_tool = json.value("chosen_tool", "");
  result.parallel_tool_calls = json.value("parallel_tool_calls", true);
  if (json.contains("thinking")) result.thinking = json["thinking"].get<bool>();
  result.reasoning_effort = json.value("reasoning_effort", "");
  result.template_arguments = json.value("template_arguments", "");
  return result;
}

struct Reply {
  std::string content;
  std::string reasoning;
  std::string stop;
  std::vector<std::pair<std::string, std::string>> calls;
  bool operator==(const Reply&) const = default;
};

/// Gives the first `first` bytes at once, and then `step` at a time.
Reply read(const chat::ReplyShape& shape, const Json& request, std::string_view text, size_t first, size_t step) {
  Reply reply;
  chat::ReplyStream stream(shape, request.value("stop", std::vector<std::string>()), [&](const TextEvent& event) {
    if (event.text.empty() || (event.text[0] & 0xC0) == 0x80) fail("an event is empty or splits a character");
    switch (event.kind) {
      case TextEvent::Kind::content: reply.content += event.text; break;
      case TextEvent::Kind::reasoning: reply.reasoning += event.text; break;
      case TextEvent::Kind::stop_string: reply.stop += event.text; break;
      case TextEvent::Kind::call_start: reply.calls.emplace_back(event.text, ""); break;
      case TextEvent::Kind::call_arguments: reply.calls.at(event.call).second += event.text; break;
    }
  });
  bool open = stream.push(text.substr(0, first));
  for (size_t at = first; open && at < text.size(); at += step) open = stream.push(text.substr(at, step));
  stream.finish();
  return reply;
}

Json describe(const chat::ReplyShape& shape, const Json& request, const std::string& text, bool every_cut) {
  const Reply reply = read(shape, request, text, 0, 1);
  for (size_t cut = every_cut ? 0 : text.size(); cut <= text.size(); ++cut) {
    if (read(shape, request, text, cut, text.size()) != reply) fail("a cut at byte {} changes the reply", cut);
  }
  return {{"text", text},
          {"content", reply.content},
          {"reasoning", reply.reasoning},
          {"stop", reply.stop},
          {"calls", reply.calls}};
}

/// Favours what ends strings and the like, so that most replies end. None if this one does not.
std::optional<std::string> sample(grammar::Matcher matcher, const grammar::TokenTexts& texts,
                                  const Tokenizer& tokenizer, int seed) {
  const Token end = tokenizer.end_tokens()[0];
  grammar::TokenMatcher tokens(std::move(matcher), texts, {end});
  std::mt19937 random(seed);
  std::vector<float> logits(tokenizer.size());
  std::string reply;
  for (int count = 0; count < 600; ++count) {
    std::ranges::fill(logits, 0.0F);
    Token token = 0;
    for (int attempt = 0;; ++attempt) {
      if (attempt > 200 * tokenizer.size())
        fail("no token may follow {}", Json(reply).dump(-1, ' ', true, Json::error_handler_t::replace));
      token = static_cast<Token>(random() % logits.size());
      const bool closes = token == end || texts.text(token).find_first_of("\"']})<") == 0;
      if (logits[token] == 0 && (closes || random() % 8 == 0) && tokens.allows(token, logits)) break;
    }
    for (Token other = 0; count % 16 == 0 && other < tokenizer.size(); ++other) {
      if (logits[other] != 0 && tokens.allows(other, logits)) fail("token {} was struck out wrongly", other);
    }
    if (token == end) return reply;
    tokens.accept(token);
    reply += texts.text(token);
  }
  return std::nullopt;
}

Json answer(const Json& request, const grammar::Compiler& compiler) try {
  Checkpoint checkpoint;
  checkpoint.path = checkpoint.folder = request.value("folder", "");
  const chat::Prompter prompter(ChatTemplate::of(checkpoint, request.at("template").get<std::string>()));
  const AnswerForm form{request.value("form", AnswerForm::Kind::free), request.value("form_text", "")};
  const auto [prompt, shape] = prompter.prepare(conversation_of(request), form);
  const chat::Habits& habits = prompter.habits();
  Json result{{"prompt", prompt.text}, {"format", habits.own_format ? habits.format->name : "generic"}};
  result["constrained"] = chat::reply_matcher(shape, compiler).has_value();
  result["cached_bytes"] = compiler.cached_bytes();

  for (const std::string text : request.value("replies", Json::array())) {
    std::optional<grammar::Matcher> matcher = chat::reply_matcher(shape, compiler);
    Json reply = describe(shape, request, text, text.size() < 2000);
    reply["allowed"] = !matcher || (matcher->advance(text) && matcher->complete());
    result["replies"].push_back(reply);
  }
  if (checkpoint.folder.empty()) return result;

  const Tokenizer tokenizer(checkpoint);
  const std::vector<Token> tokens = tokenizer.encode(prompt, {.add_special = false});
  for (const Token token : tokens) result["tokens"].push_back(tokenizer.spelling(token));
  result["turns"] = chat::TurnFinder(habits, tokenizer).find(tokens);
  const grammar::TokenTexts texts(tokenizer, prompter.markup());
  result["samples"] = Json::array();
  for (int seed = 0; seed < request.value("samples", 0); ++seed) {
    std::optional<grammar::Matcher> matcher = chat::reply_matcher(shape, compiler);
    const std::optional<std::string> text =
        matcher ? sample(std::move(*matcher), texts, tokenizer, seed) : std::nullopt;
    if (text) result["samples"].push_back(describe(shape, request, *text, false));
  }
  return result;
} catch (const Error& error) {
  return {{"error", error.what()}};
}

}  // namespace
}  // namespace inferrel

int main() try {
  using inferrel::Json;
  const inferrel::grammar::Compiler compiler;
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << inferrel::answer(Json::parse(line), compiler).dump(-1, ' ', false, Json::error_handler_t::replace)
              << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
