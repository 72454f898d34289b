#pragma once

#include "architectures/core/registry.h"
#include "loading/adapter.h"

namespace inferrel {

struct DefinitionOptions {
  std::optional<Quantization> quantization{};
  std::optional<Pooling> pooling{};  ///< In place of the model's own.
  int64_t context = 0;  ///< The length that will be asked for, or 0 for the default. It picks LongRoPE's table.
  std::vector<Adapter> adapters{};
  /// Has a decoder give its hidden state after this many layers, in place of logits.
  std::optional<int64_t> hidden_state{};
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

  /// The GGUF key of one of the architecture's settings.
  std::string key(std::string_view setting) const;
};

Definition define_model(Checkpoint checkpoint, const DefinitionOptions& options = {},
                        const ArchitectureRegistry& registry = ArchitectureRegistry::global());

}  // namespace inferrel
