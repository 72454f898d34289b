#include "base/environment.h"

#include <memory>

#include "base/windows/win32.h"

namespace inferrel {

// getenv would answer in the code page of the program that has loaded us.
std::string environment_variable(const char* name) {
  constexpr DWORD kLongestValue = 32768;
  std::wstring value(kLongestValue, L'\0');
  const DWORD length = GetEnvironmentVariableW(win32::wide(name).c_str(), value.data(), kLongestValue);
  return win32::utf8({value.data(), length < kLongestValue ? length : 0});
}

std::vector<std::string> environment_names() {
  const std::shared_ptr<wchar_t> block(GetEnvironmentStringsW(), FreeEnvironmentStringsW);
  std::vector<std::string> names;
  for (std::wstring_view entry = block.get(); !entry.empty(); entry = entry.data() + entry.size() + 1) {
    names.push_back(win32::utf8(entry.substr(0, entry.find(L'='))));
  }
  return names;
}

std::string home_folder() { return environment_variable("USERPROFILE"); }

}  // namespace inferrel
