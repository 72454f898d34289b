#pragma once

#include "architectures/core/definition.h"
#include "convert/gguf_writer.h"

namespace inferrel {

/// What a GGUF file of a model would hold. No large weight is read yet.
struct Conversion {
  GgufKeys keys;
  Checkpoint::Tensors tensors;
  /// What the user should know: where the file falls short of its source.
  std::vector<std::string> notes;
};

/// A folder becomes the view of it that its architecture runs. A GGUF file keeps its keys as they are stored.
/// `name` becomes a folder's `general.name`.
Conversion plan_conversion(const Checkpoint& source, const std::optional<Quantization>& quantization,
                           const std::string& name, const HubOptions& hub = {});

}  // namespace inferrel
