#include "base/shared_library.h"

#include <dlfcn.h>

#include "base/error.h"

namespace inferrel {

void* load_symbol(const std::filesystem::path& library, const char* name) {
  void* const handle = dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol) fail("cannot load {}: {}; build it again", library.string(), dlerror());
  return symbol;
}

}  // namespace inferrel
