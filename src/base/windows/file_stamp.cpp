#include "base/file_stamp.h"

#include "base/error.h"
#include "base/windows/win32.h"

namespace inferrel {

std::optional<FileStamp> file_stamp(const std::filesystem::path& path) {
  const Descriptor file = win32::open(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING);
  FILE_BASIC_INFO times{};
  if (!file ||
      !win32::succeeded(GetFileInformationByHandleEx(win32::handle_of(file), FileBasicInfo, &times, sizeof(times)))) {
    return std::nullopt;
  }
  const int64_t bytes = file.size().value_or(0);
  return FileStamp{bytes, str("{} {} {}", bytes, times.LastWriteTime.QuadPart, times.ChangeTime.QuadPart)};
}

}  // namespace inferrel
