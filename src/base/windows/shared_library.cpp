#include "base/shared_library.h"

#include <system_error>

#include "base/error.h"
#include "base/strings.h"
#include "base/windows/win32.h"

namespace inferrel {
namespace {

/// These flags leave out the current folder.
HMODULE load(const std::filesystem::path& library) {
  const DWORD beside = library.is_absolute() ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0;
  return LoadLibraryExW(library.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | beside);
}

void* find_symbol(const std::filesystem::path& library, const char* name) {
  const HMODULE module = load(library);
  const FARPROC symbol = module ? GetProcAddress(module, name) : nullptr;
  if (symbol) return reinterpret_cast<void*>(symbol);
  const std::string reason = trimmed(std::system_category().message(GetLastError()));
  fail("cannot load {}: {}; build it again", library.string(), reason);
}

}  // namespace

void* load_symbol(const std::filesystem::path& library, const char* name) {
  return find_symbol(std::filesystem::absolute(library).make_preferred(), name);
}

void* load_installed_symbol(const char* library, const char* name) { return find_symbol(library, name); }

bool is_installed(const char* library) { return load(library) != nullptr; }

}  // namespace inferrel
