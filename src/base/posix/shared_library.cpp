#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace inferrel {

void* load_symbol(const std::filesystem::path& library, const char* name) {
  return load_installed_symbol(std::filesystem::absolute(library).c_str(), name);
}

void* load_installed_symbol(const char* library, const char* name) {
  void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* const symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol) fail("cannot load {}: {}; build it again", library, dlerror());
  return symbol;
}

bool is_installed(const char* library) { return dlopen(library, RTLD_LAZY | RTLD_LOCAL) != nullptr; }

}  // namespace inferrel
