#pragma once

#include "index/file_embedder.h"

// An index knows its model by what that computes for fixed inputs, not by its name or its files. So the model may move,
// be converted or be quantized mildly, while a namesake with other weights, another layer or an adapter is refused.

namespace inferrel {

/// How to open a model again.
struct ModelRecipe {
  std::string name{};
  std::map<std::string, std::string> options{};  ///< Such as {"layer", "6"}.
};

/// Empty strings are the model's own settings.
ModelRecipe make_recipe(const std::string& name, const std::string& quantization, std::optional<int64_t> layer,
                        const std::string& pooling);
ModelRecipe recorded_recipe(const Index& index);
/// Audio, unless the index says otherwise.
Medium recorded_medium(const Index& index);

/// Fails unless the embedder's vectors for inputs of that medium compare with the index's. Of vectors that were
/// computed elsewhere, only the width is known.
void check_model(const Index& index, FileEmbedder& embedder, Medium input);

/// Whether these bytes of a FileEmbedder::fingerprint, for the index's medium, are those of its model.
bool has_fingerprint(const Index& index, std::string_view bytes);

/// The settings under which the embedder may add to an index. Fails if that holds another model's vectors.
IndexSettings settings_for(Index& index, FileEmbedder& embedder, const ModelRecipe& recipe);

}  // namespace inferrel
