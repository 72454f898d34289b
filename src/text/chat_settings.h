#pragma once

#include <map>
#include <optional>
#include <string>

#include "loading/checkpoint.h"

namespace inferrel {

struct ChatSources {
  std::optional<std::string> plain;      ///< None for a base model.
  std::optional<std::string> for_tools;  ///< A few models have a second template for conversations with tools.
};

/// The Jinja sources that a checkpoint carries, wherever its format keeps them.
ChatSources read_chat_sources(const Checkpoint& checkpoint);

/// The spellings of a checkpoint's special tokens, by the variable that a template reads: "bos_token" gives "<s>".
using TokenVariables = std::map<std::string, std::string>;
TokenVariables read_token_variables(const Checkpoint& checkpoint);

/// Adds a folder's templates and their variables to the keys of a GGUF file that has its tokenizer already.
void add_chat_keys(const Checkpoint& folder, Metadata& keys);

}  // namespace inferrel
