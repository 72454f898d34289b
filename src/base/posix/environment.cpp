#include "base/environment.h"

#include <cstdlib>
#include <string_view>

#include "base/posix/variables.h"

namespace inferrel {

std::string environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  return value ? value : "";
}

std::vector<std::string> environment_names() {
  std::vector<std::string> names;
  for (char** next = all_variables(); *next; ++next) {
    const std::string_view entry = *next;
    names.emplace_back(entry.substr(0, entry.find('=')));
  }
  return names;
}

std::string home_folder() { return environment_variable("HOME"); }

}  // namespace inferrel
