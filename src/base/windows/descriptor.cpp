#include "base/descriptor.h"

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/error.h"
#include "base/windows/win32.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;
using win32::handle_of;
using win32::succeeded;

OVERLAPPED position(int64_t offset) {
  OVERLAPPED at{};
  at.Offset = static_cast<DWORD>(offset);
  at.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return at;
}

int64_t read_some(HANDLE file, void* out, DWORD size, OVERLAPPED* at) {
  DWORD count = 0;
  const bool was_read = ReadFile(file, out, size, &count, at);
  if (!was_read && (GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE)) return 0;
  return succeeded(was_read) ? int64_t{count} : -1;
}

}  // namespace

Descriptor::~Descriptor() {
  if (*this) CloseHandle(handle_of(*this));
}

// With that flag a folder opens too, and can be refused for what it is.
Descriptor Descriptor::for_reading(const fs::path& path) {
  return win32::open(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

Descriptor Descriptor::for_writing(const fs::path& path) {
  return win32::open(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
}

Descriptor Descriptor::create(const fs::path& path) { return win32::open(path, GENERIC_WRITE, CREATE_NEW); }

Descriptor Descriptor::scratch() {
  std::error_code ignored;
  std::random_device random;
  const fs::path path = fs::temp_directory_path(ignored) / str("inferrel-{:08x}{:08x}", random(), random());
  return win32::open(path, GENERIC_READ | GENERIC_WRITE, CREATE_NEW,
                     FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
}

Descriptor Descriptor::nameless_in(const fs::path& /*folder*/) { return {}; }

bool Descriptor::give_name(const fs::path& /*path*/) const {
  errno = ENOTSUP;
  return false;
}

std::optional<int64_t> Descriptor::size() const {
  FILE_STANDARD_INFO info{};
  if (GetFileType(handle_of(*this)) != FILE_TYPE_DISK ||
      !GetFileInformationByHandleEx(handle_of(*this), FileStandardInfo, &info, sizeof(info)) || info.Directory) {
    return std::nullopt;
  }
  return info.EndOfFile.QuadPart;
}

int64_t Descriptor::read(int64_t offset, std::span<std::byte> out) const {
  OVERLAPPED at = position(offset);
  return read_some(handle_of(*this), out.data(), std::min(out.size(), kLargestTransfer), &at);
}

int64_t Descriptor::read_next(std::span<std::byte> out) const {
  return read_some(handle_of(*this), out.data(), std::min(out.size(), kLargestTransfer), nullptr);
}

bool Descriptor::write(int64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    OVERLAPPED at = position(offset);
    DWORD count = 0;
    if (!succeeded(WriteFile(handle_of(*this), bytes.data(), std::min(bytes.size(), kLargestTransfer), &count, &at))) {
      return false;
    }
    bytes.remove_prefix(count);
    offset += count;
  }
  return true;
}

bool Descriptor::clear() const {
  return succeeded(SetFilePointerEx(handle_of(*this), {}, nullptr, FILE_BEGIN) && SetEndOfFile(handle_of(*this)));
}

bool Descriptor::sync() const { return succeeded(FlushFileBuffers(handle_of(*this))); }

Descriptor::Lock Descriptor::try_lock() const {
  OVERLAPPED first_byte = position(0);
  const bool locked =
      LockFileEx(handle_of(*this), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &first_byte);
  if (!locked && GetLastError() == ERROR_LOCK_VIOLATION) return Lock::busy;
  return succeeded(locked) ? Lock::taken : Lock::failed;
}

}  // namespace inferrel
