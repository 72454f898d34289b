#include "text/chat_settings.h"

#include "base/error.h"
#include "loading/flat_json.h"

namespace inferrel {
namespace {

/// Starts the keys of the variables that the tokenizer's own keys do not give.
constexpr std::string_view kVariableKey = "inferrel.chat_variable.";

/// Empty if there is no such side file.
Metadata read_json(const Checkpoint& checkpoint, std::string_view name) {
  Metadata values;
  if (const auto text = checkpoint.side_file(name))
    flatten_json(*text, (checkpoint.folder / name).string(), "", values);
  return values;
}

std::optional<std::string> optional_string(const Metadata& values, std::string_view key) {
  return values.contains(key) ? std::optional(values.string(key)) : std::nullopt;
}

/// The "chat_template" of a JSON file: one template, or a list of named ones.
ChatSources sources_in(const Checkpoint& checkpoint, std::string_view file) {
  const Metadata config = read_json(checkpoint, file);
  const std::vector<std::string> entries = item_keys(config, "chat_template", "name");
  if (entries.empty()) return {optional_string(config, "chat_template"), std::nullopt};
  ChatSources sources;
  for (const std::string& entry : entries) {
    const std::string name = config.string(entry + ".name");
    if (name == "default") sources.plain = config.string(entry + ".template");
    if (name == "tool_use") sources.for_tools = config.string(entry + ".template");
  }
  if (!sources.plain) {
    fail("no chat template in {} is named 'default'; pass one of your own", (checkpoint.folder / file).string());
  }
  return sources;
}

/// Adds members such as `"bos_token": "<s>"` and `"bos_token": {"content": "<s>"}`, unless their name is taken.
void add_tokens_in(const Metadata& config, TokenVariables& tokens) {
  constexpr std::string_view kGroup = "extra_special_tokens.";
  constexpr std::string_view kContent = ".content";
  for (const auto& [key, value] : config.entries()) {
    std::string_view name = key;
    if (name.starts_with(kGroup)) name.remove_prefix(kGroup.size());
    if (name.ends_with(kContent)) name.remove_suffix(kContent.size());
    const auto* spelling = std::get_if<std::string>(&value);
    if (spelling && name.ends_with("_token")) tokens.emplace(name, *spelling);
  }
}

TokenVariables folder_tokens(const Checkpoint& checkpoint) {
  const Metadata config = read_json(checkpoint, "tokenizer_config.json");
  const Metadata map = read_json(checkpoint, "special_tokens_map.json");
  // transformers prefers the map, unless the config lists its added tokens.
  const auto listed = config.entries().lower_bound("added_tokens_decoder");
  const bool config_first = listed != config.entries().end() && listed->first.starts_with("added_tokens_decoder");
  TokenVariables tokens;
  add_tokens_in(config_first ? config : map, tokens);
  add_tokens_in(config_first ? map : config, tokens);
  return tokens;
}

TokenVariables gguf_tokens(const Metadata& metadata) {
  // "seperator" is how GGUF spells it.
  static constexpr std::pair<std::string_view, std::string_view> kVariableOfKey[] = {
      {"bos", "bos_token"},       {"eos", "eos_token"}, {"unknown", "unk_token"}, {"padding", "pad_token"},
      {"seperator", "sep_token"}, {"cls", "cls_token"}, {"mask", "mask_token"},
  };
  const auto* vocabulary = std::get_if<Metadata::Strings>(metadata.find("tokenizer.ggml.tokens"));
  TokenVariables tokens;
  for (const auto& [key, variable] : kVariableOfKey) {
    const int64_t id = metadata.integer(str("tokenizer.ggml.{}_token_id", key), -1);
    if (vocabulary && id >= 0 && id < std::ssize(*vocabulary)) tokens.emplace(variable, (*vocabulary)[id]);
  }
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with(kVariableKey)) tokens[key.substr(kVariableKey.size())] = metadata.string(key);
  }
  std::erase_if(tokens, [](const auto& entry) { return entry.second.empty(); });
  return tokens;
}

}  // namespace

ChatSources read_chat_sources(const Checkpoint& checkpoint) {
  if (checkpoint.folder.empty()) {
    return {optional_string(checkpoint.metadata, "tokenizer.chat_template"),
            optional_string(checkpoint.metadata, "tokenizer.chat_template.tool_use")};
  }
  if (auto plain = checkpoint.side_file("chat_template.jinja")) {
    return {std::move(plain), checkpoint.side_file("additional_chat_templates/tool_use.jinja")};
  }
  ChatSources sources = sources_in(checkpoint, "tokenizer_config.json");
  return sources.plain ? std::move(sources) : sources_in(checkpoint, "chat_template.json");
}

TokenVariables read_token_variables(const Checkpoint& checkpoint) {
  return checkpoint.folder.empty() ? gguf_tokens(checkpoint.metadata) : folder_tokens(checkpoint);
}

void add_chat_keys(const Checkpoint& folder, Metadata& keys) {
  const ChatSources sources = read_chat_sources(folder);
  if (!sources.plain) return;
  keys.set("tokenizer.chat_template", *sources.plain);
  if (sources.for_tools) {
    keys.set("tokenizer.chat_template.tool_use", *sources.for_tools);
    keys.set("tokenizer.chat_templates", Metadata::Strings{"tool_use"});
  }
  TokenVariables wanted = folder_tokens(folder);
  TokenVariables given = gguf_tokens(keys);
  for (const auto& entry : given) wanted.emplace(entry.first, "");
  for (const auto& [name, spelling] : wanted) {
    if (given[name] != spelling) keys.set(str("{}{}", kVariableKey, name), spelling);
  }
}

}  // namespace inferrel
