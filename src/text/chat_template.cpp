#include "text/chat_template.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "loading/checkpoint.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"

namespace inferrel {
namespace {

using jinja::Origin;
using jinja::String;
using jinja::Value;
using Json = nlohmann::ordered_json;

// Reading a checkpoint.

struct SpecialToken {
  std::string variable;  ///< Such as "bos_token".
  std::string spelling;
};

using SpecialTokens = std::vector<SpecialToken>;

struct Sources {
  std::optional<std::string> plain;
  std::optional<std::string> for_tools;
};

/// A side file's JSON object, which is empty if there is no such file.
Json read_json(const Checkpoint& checkpoint, std::string_view name) {
  const std::optional<std::string> text = checkpoint.side_file(name);
  if (!text) return Json::object();
  // The library copies values by recursion, so deep ones are dropped as they are read. Templates and tokens are
  // shallow.
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) { return depth <= jinja::kMaxDataNesting; };
  Json json = Json::parse(*text, is_shallow, false);
  if (!json.is_object()) fail("{} is not a JSON object; download it again", (checkpoint.folder / name).string());
  return json;
}

std::optional<std::string> string_member(const Json& object, std::string_view key) {
  const auto member = object.find(key);
  return member != object.end() && member->is_string() ? std::optional(member->get<std::string>()) : std::nullopt;
}

/// The "chat_template" of a JSON file: one template, or a list of named ones.
Sources sources_in(const Json& config, const Checkpoint& checkpoint) {
  const auto list = config.find("chat_template");
  if (list == config.end() || !list->is_array()) return {string_member(config, "chat_template"), std::nullopt};
  Sources sources;
  for (const Json& entry : *list) {
    const std::optional<std::string> name = string_member(entry, "name");
    if (name == "default") sources.plain = string_member(entry, "template");
    if (name == "tool_use") sources.for_tools = string_member(entry, "template");
  }
  if (!sources.plain && !list->empty()) {
    fail("none of the chat templates of {} is named 'default'; pass one of your own", checkpoint.path.string());
  }
  return sources;
}

Sources folder_sources(const Checkpoint& checkpoint, const Json& tokenizer_config) {
  if (auto plain = checkpoint.side_file("chat_template.jinja")) {
    return {std::move(plain), checkpoint.side_file("additional_chat_templates/tool_use.jinja")};
  }
  Sources sources = sources_in(tokenizer_config, checkpoint);
  return sources.plain ? std::move(sources) : sources_in(read_json(checkpoint, "chat_template.json"), checkpoint);
}

Sources gguf_sources(const Metadata& metadata) {
  const auto source = [&](std::string_view key) {
    return metadata.contains(key) ? std::optional(metadata.string(key)) : std::nullopt;
  };
  return {source("tokenizer.chat_template"), source("tokenizer.chat_template.tool_use")};
}

/// Members such as `"bos_token": "<s>"` and `"bos_token": {"content": "<s>"}`.
void add_tokens_in(const Json& config, SpecialTokens& tokens) {
  for (auto member = config.begin(); member != config.end(); ++member) {
    if (!member.key().ends_with("_token")) continue;
    auto spelling = member->is_string() ? member->get<std::string>() : string_member(*member, "content");
    if (spelling) tokens.push_back({member.key(), std::move(*spelling)});
  }
}

/// A later token replaces an earlier one of the same name.
SpecialTokens folder_tokens(const Checkpoint& checkpoint, const Json& tokenizer_config) {
  SpecialTokens tokens;
  const Json map = read_json(checkpoint, "special_tokens_map.json");
  // transformers prefers the older file, unless the config is recent enough to list its added tokens.
  const bool config_wins = tokenizer_config.contains("added_tokens_decoder");
  add_tokens_in(config_wins ? map : tokenizer_config, tokens);
  add_tokens_in(config_wins ? tokenizer_config : map, tokens);
  const auto extra = tokenizer_config.find("extra_special_tokens");
  if (extra != tokenizer_config.end() && extra->is_object()) add_tokens_in(*extra, tokens);
  return tokens;
}

SpecialTokens gguf_tokens(const Metadata& metadata) {
  struct Names {
    std::string_view gguf;
    std::string_view variable;
  };
  static constexpr Names kNames[] = {
      {"bos", "bos_token"},       {"eos", "eos_token"}, {"unknown", "unk_token"}, {"padding", "pad_token"},
      {"seperator", "sep_token"}, {"cls", "cls_token"}, {"mask", "mask_token"},  // The misspelling is GGUF's.
  };
  const auto* vocabulary = std::get_if<Metadata::Strings>(metadata.find("tokenizer.ggml.tokens"));
  SpecialTokens tokens;
  for (const Names& names : kNames) {
    const int64_t id = metadata.integer(str("tokenizer.ggml.{}_token_id", names.gguf), -1);
    if (vocabulary && id >= 0 && id < std::ssize(*vocabulary)) {
      tokens.push_back({std::string(names.variable), (*vocabulary)[id]});
    }
  }
  return tokens;
}

SpecialTokens special_tokens_of(const Checkpoint& checkpoint, const Json& tokenizer_config) {
  return checkpoint.folder.empty() ? gguf_tokens(checkpoint.metadata) : folder_tokens(checkpoint, tokenizer_config);
}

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

using Marker = String (*)(std::string_view);

String mark_literal(std::string_view text) { return String(text, Origin::message); }

String mark_role(std::string_view role) {
  const bool standard = std::ranges::find(kStandardRoles, role) != kStandardRoles.end();
  return String(role, standard ? Origin::template_text : Origin::message);
}

String mark_assistant_text(std::string_view text) {
  String marked;
  size_t copied = 0;
  for (size_t at = 0; (at = text.find_first_of("<[", at)) != std::string_view::npos; ++at) {
    const auto tag =
        std::ranges::find_if(kAssistantMarkup, [&](auto known) { return text.substr(at).starts_with(known); });
    if (tag == kAssistantMarkup.end()) continue;
    marked.append(text.substr(copied, at - copied), Origin::message);
    marked.append(*tag, Origin::template_text);
    copied = at + tag->size();
  }
  marked.append(text.substr(copied), Origin::message);
  return marked;
}

Marker content_marker(std::string_view role) { return role == "assistant" ? mark_assistant_text : mark_literal; }

// The caller's data as the template's values.

Value to_value(const Json& json, Marker mark, int depth = 1) {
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

Value message_value(const Json& message) {
  if (!message.is_object()) return to_value(message, mark_literal);
  const Marker mark_content = content_marker(string_member(message, "role").value_or(""));
  jinja::Dict dict;
  for (auto member = message.begin(); member != message.end(); ++member) {
    const std::string& key = member.key();
    dict.set(mark_literal(key), to_value(*member, key == "role"      ? mark_role
                                                  : key == "content" ? mark_content
                                                                     : mark_literal));
  }
  return dict;
}

Value variable_value(const std::string& name, const Json& json) {
  try {
    if (name != "messages" || !json.is_array()) return to_value(json, mark_literal);
    jinja::Values messages;
    for (const Json& message : json) messages.push_back(message_value(message));
    return jinja::List(std::move(messages));
  } catch (const Error& error) {
    fail("a chat template cannot take '{}': {}; send less", name, error.what());
  }
}

}  // namespace

struct ChatTemplate::Impl {
  Impl(std::string plain_source, std::optional<std::string> tool_source, SpecialTokens tokens)
      : source(std::move(plain_source)),
        syntax(jinja::parse(source)),
        source_for_tools(std::move(tool_source)),
        special_tokens(std::move(tokens)) {}

  std::string source;
  std::shared_ptr<const jinja::Syntax> syntax;
  /// Parsed at each use, so that a fault in it cannot keep a model from plain chat.
  std::optional<std::string> source_for_tools;
  SpecialTokens special_tokens;
};

std::optional<ChatTemplate> ChatTemplate::of(const Checkpoint& checkpoint) {
  const Json config = read_json(checkpoint, "tokenizer_config.json");
  Sources sources = checkpoint.folder.empty() ? gguf_sources(checkpoint.metadata) : folder_sources(checkpoint, config);
  if (!sources.plain || sources.plain->empty()) return std::nullopt;
  return ChatTemplate(std::make_shared<Impl>(std::move(*sources.plain), std::move(sources.for_tools),
                                             special_tokens_of(checkpoint, config)));
}

ChatTemplate ChatTemplate::of(const Checkpoint& checkpoint, std::string_view source) {
  const Json config = read_json(checkpoint, "tokenizer_config.json");
  return ChatTemplate(std::make_shared<Impl>(std::string(source), std::nullopt, special_tokens_of(checkpoint, config)));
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

MarkedText ChatTemplate::render_variables(const Json& variables) const {
  if (!variables.is_object()) fail("the variables of a chat template are {}; pass an object", variables.type_name());
  jinja::Dict values;
  // transformers always passes these three, and templates tell none from undefined.
  values.set(String("tools"), jinja::None{});
  values.set(String("documents"), jinja::None{});
  values.set(String("add_generation_prompt"), false);
  for (const SpecialToken& token : impl_->special_tokens) values.set(String(token.variable), String(token.spelling));
  for (auto member = variables.begin(); member != variables.end(); ++member) {
    values.set(String(member.key()), variable_value(member.key(), *member));
  }

  const std::optional<std::string>& for_tools = impl_->source_for_tools;
  if (for_tools && !values.find(std::string_view("tools"))->is_none())
    return jinja::render(*jinja::parse(*for_tools), values);
  return jinja::render(*impl_->syntax, values);
}

const std::string& ChatTemplate::source() const { return impl_->source; }

}  // namespace inferrel
