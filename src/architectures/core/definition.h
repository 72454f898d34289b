#pragma once

#include "architectures/core/registry.h"
#include "loading/adapter.h"

namespace inferrel {

struct DefinitionOptions {
  std::optional<Quantization> quantization{};
  std::optional<Pooling> pooling{};  ///< In place of the model's own.
  int64_t context = 0;  ///< The length that will be asked for, or 0 for the default. It picks LongRoPE's table.
  std::vector<Adapter> adapters{};
  /// Has a decoder give its hidden state after this many layers in place of logits, or an audio model in place of its
  /// last.
  std::optional<int64_t> hidden_state{};
  HubOptions hub{};  ///< For the other models that a folder is built on.
};

/// A checkpoint understood: checked against its architecture and turned into graphs. No large weight is read yet.
struct Definition {
  std::string architecture;
  Capabilities capabilities;
  Checkpoint checkpoint;  ///< In GGUF's vocabulary.
  Network network;
  TensorUses uses{};
  /// If not 0, the graphs hold LongRoPE's table for contexts up to this length, and would be wrong for longer ones.
  int64_t short_context = 0;
  std::optional<Hearing> hearing{};  ///< If it embeds audio.
  bool text_only = false;            ///< The checkpoint also reads images or sound, with parts that are left out.

  /// The GGUF key of one of the architecture's settings.
  std::string key(std::string_view setting) const;
  /// The name of the weights' licence if that is known to forbid commercial use, or else nothing.
  std::string noncommercial_licence() const;
};

Definition define_model(Checkpoint checkpoint, const DefinitionOptions& options = {},
                        const ArchitectureRegistry& registry = ArchitectureRegistry::global());

}  // namespace inferrel
