#include "base/windows/win32.h"

#include <cerrno>
#include <system_error>

namespace inferrel::win32 {

std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), L'\0');
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), result.data(), result.size()));
  return result;
}

std::string utf8(std::wstring_view text) {
  std::string result(3 * text.size(), '\0');
  result.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), result.data(), result.size(), nullptr, nullptr));
  return result;
}

bool succeeded(bool result) {
  if (result) return true;
  const std::error_condition reason = std::system_category().default_error_condition(GetLastError());
  errno = reason.category() == std::generic_category() ? reason.value() : EIO;
  return false;
}

Descriptor open(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags) {
  constexpr DWORD kShared = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  const HANDLE file = CreateFileW(path.c_str(), access, kShared, nullptr, disposition, flags, nullptr);
  return succeeded(file != INVALID_HANDLE_VALUE) ? owned(file) : Descriptor();
}

}  // namespace inferrel::win32
