#pragma once

#include <string>
#include <vector>

namespace inferrel {

/// In UTF-8. Empty if it is not set.
std::string environment_variable(const char* name);

std::vector<std::string> environment_names();

/// Where Python's `expanduser` puts "~". Empty for a user without one.
std::string home_folder();

}  // namespace inferrel
