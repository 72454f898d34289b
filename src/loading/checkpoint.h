#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "loading/metadata.h"
#include "loading/tensor.h"

namespace inferrel {

/// The vocabulary that a checkpoint's keys and tensor names are written in.
enum class Naming { gguf, hugging_face };

/// What a model's files hold, whatever their format: typed metadata and named tensors.
struct Checkpoint {
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  std::filesystem::path path;
  Naming naming = Naming::gguf;
  /// A GGUF file's keys. For a folder, its JSON files, flattened to dotted keys with nulls left out:
  ///
  /// | File                              | Keys                                                          |
  /// |-----------------------------------|---------------------------------------------------------------|
  /// | config.json                       | `hidden_size`, `rope_scaling.factor`                          |
  /// | generation_config.json            | `generation_config.temperature`                               |
  /// | preprocessor_config.json          | `preprocessor_config.sampling_rate`                           |
  /// | sentence_bert_config.json         | `sentence_bert_config.max_seq_length`                         |
  /// | config_sentence_transformers.json | `config_sentence_transformers.prompts.query`                  |
  /// | modules.json, and each module     | `modules.1.type`, `modules.1.config.pooling_mode_mean_tokens` |
  Metadata metadata;
  /// Those of a sentence-transformers module are named like its keys: `modules.2.linear.weight`.
  Tensors tensors;
  /// The folder that holds side files such as tokenizer.json. Empty for GGUF.
  std::filesystem::path folder;
  /// If set, gives the text of a tokenizer.json that is kept elsewhere. The folder's own comes first.
  std::function<std::string()> outside_tokenizer{};

  /// The text of a side file, without a byte-order mark, if there is one of that name.
  std::optional<std::string> side_file(std::string_view name) const;
};

}  // namespace inferrel
