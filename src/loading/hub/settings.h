#pragma once

// The environment variables that Python's huggingface_hub reads, with the same defaults.

#include <filesystem>
#include <string>

#include "loading/hub/url.h"

namespace inferrel::hub {

std::filesystem::path cache_root();
Url endpoint();
/// Empty when the user has none.
std::string access_token();
bool is_offline();

}  // namespace inferrel::hub
