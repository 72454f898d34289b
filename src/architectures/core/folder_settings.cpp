#include "architectures/core/folder_settings.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {

bool names_class(const FolderView& folder, std::string_view part) {
  return std::ranges::any_of(folder.config().strings("architectures"),
                             [&](const std::string& name) { return name.find(part) != std::string::npos; });
}

std::string first_class(const FolderView& folder) {
  const Metadata::Strings classes = folder.config().strings("architectures");
  return classes.empty() ? "" : classes[0];
}

Metadata::Integers for_each_layer(const FolderView& folder, const std::function<int64_t(int64_t)>& value) {
  // `build` refuses a model with more.
  Metadata::Integers values(std::min(folder.size("num_hidden_layers"), kMostLayers));
  for (int64_t layer = 0; int64_t& each : values) each = value(layer++);
  return values;
}

std::string layer_entry(const Metadata::Strings& list, std::string_view key, int64_t layer) {
  if (layer >= std::ssize(list)) fail("the model's list {} has no entry for layer {}; correct it", key, layer);
  return list[layer];
}

}  // namespace inferrel
