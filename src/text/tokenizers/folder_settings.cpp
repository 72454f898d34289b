#include "text/tokenizers/folder_settings.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/strings.h"
#include "loading/flat_json.h"
#include "text/tokenizers/json_fields.h"

namespace inferrel::tokenizers {
namespace {

Json read_object(const Checkpoint& checkpoint, std::string_view name) {
  Json result = parse_within_limits(checkpoint.side_file(name).value_or("{}"), (checkpoint.folder / name).string());
  if (!result.is_object()) fail("{} is not valid JSON; get the file again", (checkpoint.folder / name).string());
  return result;
}

std::string family_of(std::string_view name) {
  std::string family = ascii_lowercase(name.substr(0, name.find("Tokenizer")));
  std::erase_if(family, [](char letter) { return letter == '-' || letter == '_'; });
  return family;
}

ListedToken special_token(const Json& name) {
  if (!name.is_object()) return {.content = name.get<std::string>(), .special = true};
  ListedToken token = listed_token({}, name);
  token.special = true;
  return token;
}

void read_named_tokens(const Json& config, const Json& names, FolderSettings& settings) {
  // "seperator" is how GGUF spells it.
  constexpr std::array<std::pair<const char*, const char*>, 7> kRoles{{{"bos", "bos_token"},
                                                                       {"eos", "eos_token"},
                                                                       {"unknown", "unk_token"},
                                                                       {"padding", "pad_token"},
                                                                       {"seperator", "sep_token"},
                                                                       {"cls", "cls_token"},
                                                                       {"mask", "mask_token"}}};
  for (const auto& [role, key] : kRoles) {
    const Json& name = field(config.contains(key) ? config : names, key);
    if (!name.is_null()) settings.named[role] = special_token(name);
    if (name.is_null() && config.contains(key)) settings.named[role] = std::nullopt;
  }
  for (const Json* file : {&config, &names}) {
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      for (const Json& name : field(*file, key)) {
        if (!name.is_null()) settings.further_special.push_back(special_token(name).content);
      }
    }
  }
}

std::vector<ListedToken> read_added_tokens(const Checkpoint& checkpoint, const Json& config) {
  std::vector<ListedToken> tokens;
  for (const auto& [key, entry] : field(config, "added_tokens_decoder").items()) {
    int64_t id = -1;
    std::from_chars(key.data(), key.data() + key.size(), id);
    tokens.push_back(listed_token(id, entry));
  }
  if (config.contains("added_tokens_decoder")) return tokens;
  const Json older = read_object(checkpoint, "added_tokens.json");
  for (const auto& [content, id] : older.items()) tokens.push_back({content, integer_of(id), false, kNormalized});
  return tokens;
}

}  // namespace

FolderSettings::FolderSettings(const Checkpoint& checkpoint) {
  // A checkpoint that an architecture has mapped no longer has the keys of config.json.
  Metadata model = checkpoint.metadata;
  if (const auto text = checkpoint.side_file("config.json")) {
    flatten_json(*text, (checkpoint.folder / "config.json").string(), "", model);
  }
  for (const char* role : {"bos", "eos"}) {
    if (const auto ids = model.integers(str("{}_token_id", role)); !ids.empty()) model_ids[role] = ids[0];
  }
  reading_json([&] {
    const Json config = read_object(checkpoint, "tokenizer_config.json");
    const std::string class_name = field_or(config, "tokenizer_class", model.string("tokenizer_class", ""));
    names_class = !class_name.empty();
    family = family_of(names_class ? class_name : model.string("model_type", ""));
    for (const auto& [key, value] : config.items()) {
      if (value.is_boolean()) options.set(key, value.get<bool>());
      if (value.is_number_integer()) options.set(key, value.get<int64_t>());
    }
    read_named_tokens(config, read_object(checkpoint, "special_tokens_map.json"), *this);
    added = read_added_tokens(checkpoint, config);
  });
}

void FolderSettings::assign_roles(Description& description) const {
  for (const auto& [role, name] : named) {
    if (const auto token = name ? description.vocabulary.find(name->content) : std::nullopt) {
      description.roles.emplace(role, *token);
    }
  }
  for (const auto& [role, id] : model_ids) {
    if (!named.contains(role) && description.vocabulary.contains(id)) description.roles.emplace(role, id);
  }
}

}  // namespace inferrel::tokenizers
