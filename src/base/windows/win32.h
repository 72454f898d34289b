#pragma once

#define WIN32_LEAN_AND_MEAN
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace inferrel::win32 {

std::wstring wide(std::string_view text);
std::string utf8(std::wstring_view text);

/// Passes on whether a call succeeded, and if it did not, puts the reason in `errno`.
bool succeeded(bool result);

inline HANDLE handle_of(const Descriptor& file) { return reinterpret_cast<HANDLE>(file.native()); }
inline Descriptor owned(HANDLE handle) { return Descriptor(reinterpret_cast<intptr_t>(handle)); }

/// As on other systems, the file may be read, written, renamed and deleted while it is open.
Descriptor open(const std::filesystem::path& path, DWORD access, DWORD disposition, DWORD flags = 0);

}  // namespace inferrel::win32
