#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_settings.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace inferrel {
namespace {

using jinja::Origin;
using jinja::String;
using jinja::Value;
using Json = nlohmann::ordered_json;

// Deciding which of the caller's text may spell a special token.

/// Templates build special tokens from roles, as in '<|' + role + '|>'. A role that is not listed could name any token.
constexpr std::array<std::string_view, 9> kStandardRoles = {
    "system", "developer", "user", "assistant", "tool", "function", "ipython", "observation", "model",
};

/// An assistant's turn is literal except for these tags.
///
/// A model writes them as single tokens that show in its text, and should read them back as the same tokens, or it sees
/// a history unlike any in its training and the prefix cache misses. Trusting the whole turn would be wrong, though: a
/// model can be talked into spelling out "<|im_end|>" letter by letter, and a turn later that would really end a turn.
constexpr std::array<std::string_view, 10> kAssistantMarkup = {
    "<think>",       "</think>",    "[THINK]",      "[/THINK]",         "<seed:think>",
    "</seed:think>", "<tool_call>", "</tool_call>", "<seed:tool_call>", "</seed:tool_call>",
};

using Marker = std::function<String(std::string_view)>;
using Tags = std::vector<std::string_view>;

String mark_literal(std::string_view text) { return String(text, Origin::message); }

String mark_role(std::string_view role) {
  const bool standard = std::ranges::find(kStandardRoles, role) != kStandardRoles.end();
  return String(role, standard ? Origin::template_text : Origin::message);
}

String mark_assistant_text(std::string_view text, const Tags& tags) {
  String marked;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find_first_of("<[", at)) != std::string_view::npos; ++at) {
    const auto tag = std::ranges::find_if(tags, [&](auto known) { return text.substr(at).starts_with(known); });
    if (tag == tags.end()) continue;
    marked.append(text.substr(copied, at - copied), Origin::message);
    marked.append(*tag, Origin::template_text);
    copied = at + tag->size();
    at = copied - 1;
  }
  marked.append(text.substr(copied), Origin::message);
  return marked;
}

// The caller's data as the template's values.

Value to_value(const Json& json, const Marker& mark, int depth = 1) {
  if (json.is_string()) return mark(json.get_ref<const std::string&>());
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<double>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (!json.is_structured()) return jinja::None{};

  jinja::check_data_nesting(depth);
  if (json.is_array()) {
    jinja::Values items;
    for (const Json& item : json) items.push_back(to_value(item, mark, depth + 1));
    return jinja::List(std::move(items));
  }
  jinja::Dict dict;
  for (auto member = json.begin(); member != json.end(); ++member) {
    dict.set(mark_literal(member.key()), to_value(*member, mark, depth + 1));
  }
  return dict;
}

Value message_value(const Json& message, const Tags& tags) {
  if (!message.is_object()) return to_value(message, mark_literal);
  const auto role = message.find("role");
  const bool from_assistant = role != message.end() && *role == "assistant";
  const Marker mark_content = [&](std::string_view text) {
    return from_assistant ? mark_assistant_text(text, tags) : mark_literal(text);
  };
  jinja::Dict dict;
  for (auto member = message.begin(); member != message.end(); ++member) {
    const std::string& key = member.key();
    const Marker mark = key == "role" ? mark_role : key == "content" ? mark_content : mark_literal;
    dict.set(mark_literal(key), to_value(*member, mark));
  }
  return dict;
}

Value variable_value(const std::string& name, const Json& json, const Tags& tags) {
  try {
    if (name != "messages" || !json.is_array()) return to_value(json, mark_literal);
    jinja::Values messages;
    for (const Json& message : json) messages.push_back(message_value(message, tags));
    return jinja::List(std::move(messages));
  } catch (const Error& error) {
    fail("a chat template cannot take '{}': {}; send less", name, error.what());
  }
}

}  // namespace

struct ChatTemplate::Impl {
  Impl(const Checkpoint& checkpoint, std::string_view plain, std::optional<std::string> for_tools)
      : source(plain),
        syntax(jinja::parse(plain)),
        source_for_tools(std::move(for_tools)),
        tokens(read_token_variables(checkpoint)) {}

  std::string source;
  std::shared_ptr<const jinja::Syntax> syntax;
  /// Parsed at each use, so that a fault in it cannot keep a model from plain chat.
  std::optional<std::string> source_for_tools;
  TokenVariables tokens;
};

std::optional<ChatTemplate> ChatTemplate::of(const Checkpoint& checkpoint) {
  const ChatSources sources = read_chat_sources(checkpoint);
  if (!sources.plain || sources.plain->empty()) return std::nullopt;
  return ChatTemplate(std::make_shared<Impl>(checkpoint, *sources.plain, sources.for_tools));
}

ChatTemplate ChatTemplate::of(const Checkpoint& checkpoint, std::string_view source) {
  return ChatTemplate(std::make_shared<Impl>(checkpoint, source, std::nullopt));
}

MarkedText ChatTemplate::render(std::span<const Message> messages) const {
  Json variables;
  variables["add_generation_prompt"] = true;
  Json& list = variables["messages"] = Json::array();
  for (const Message& message : messages) {
    Json& entry = list[list.size()];
    entry["role"] = message.role;
    entry["content"] = message.content;
  }
  return render_variables(variables);
}

MarkedText ChatTemplate::render_variables(const Json& variables, std::span<const std::string> markup) const {
  if (!variables.is_object()) fail("the variables of a chat template are {}; pass an object", variables.type_name());
  Tags tags(kAssistantMarkup.begin(), kAssistantMarkup.end());
  std::ranges::copy_if(markup, std::back_inserter(tags), [](const std::string& text) { return text.size() > 1; });
  jinja::Dict values;
  // transformers always passes these three, and templates tell none from undefined.
  values.set(String("tools"), jinja::None{});
  values.set(String("documents"), jinja::None{});
  values.set(String("add_generation_prompt"), false);
  for (const auto& [name, spelling] : impl_->tokens) values.set(String(name), String(spelling));
  for (auto member = variables.begin(); member != variables.end(); ++member) {
    values.set(String(member.key()), variable_value(member.key(), *member, tags));
  }

  const std::optional<std::string>& for_tools = impl_->source_for_tools;
  const auto tools = variables.find("tools");
  if (for_tools && tools != variables.end() && !tools->is_null())
    return jinja::render(*jinja::parse(*for_tools), values);
  return jinja::render(*impl_->syntax, values);
}

const std::string& ChatTemplate::source() const { return impl_->source; }

}  // namespace inferrel
