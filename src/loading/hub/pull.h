#pragma once

#include <filesystem>

#include "loading/hub/selection.h"
#include "loading/locate.h"

namespace inferrel::hub {

/// The model's path in the cache, after downloading whatever is missing.
std::filesystem::path pull(const ModelName& name, const HubOptions& options);

/// Whether the cache holds a revision of that repository.
bool is_known(const ModelName& name);

}  // namespace inferrel::hub
