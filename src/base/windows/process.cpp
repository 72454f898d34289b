#include "base/process.h"

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "base/environment.h"
#include "base/windows/win32.h"

namespace inferrel {
namespace {

using win32::handle_of;

void check(bool result) {
  if (!win32::succeeded(result)) throw std::system_error(errno, std::generic_category());
}

/// CreateProcess would look in the current folder first, where a download may have put anything.
std::wstring find_on_path(const std::string& name) {
  const std::wstring folders = win32::wide(environment_variable("PATH"));
  if (folders.empty()) throw std::system_error(ENOENT, std::generic_category());
  constexpr DWORD kLongestPath = 32768;
  std::wstring path(kLongestPath, L'\0');
  const DWORD length =
      SearchPathW(folders.c_str(), win32::wide(name).c_str(), L".exe", kLongestPath, path.data(), nullptr);
  check(length > 0);
  return path.substr(0, length);
}

/// The C runtime splits the line again, and takes backslashes for escapes only before a quotation mark.
std::wstring command_line(const std::vector<std::string>& arguments) {
  std::string line;
  for (const std::string& argument : arguments) {
    line += line.empty() ? "\"" : " \"";
    size_t backslashes = 0;
    for (const char character : argument) {
      if (character == '"') line.append(backslashes + 1, '\\');
      backslashes = character == '\\' ? backslashes + 1 : 0;
      line += character;
    }
    line.append(backslashes, '\\') += '"';
  }
  return win32::wide(line);
}

Descriptor inheritable(const Descriptor& file) {
  HANDLE copy = nullptr;
  check(DuplicateHandle(GetCurrentProcess(), handle_of(file), GetCurrentProcess(), &copy, 0, TRUE,
                        DUPLICATE_SAME_ACCESS));
  return win32::owned(copy);
}

/// The program inherits these alone: another thread's pipe would never end while it held that.
HANDLE start(const std::vector<std::string>& arguments, std::array<HANDLE, 3> streams) {
  const std::wstring program = find_on_path(arguments[0]);
  std::wstring line = command_line(arguments);

  SIZE_T size = 0;
  InitializeProcThreadAttributeList(nullptr, 1, 0, &size);
  std::vector<std::byte> space(size);
  STARTUPINFOEXW startup{};
  startup.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(space.data());
  check(InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &size));
  const std::shared_ptr<void> attributes(startup.lpAttributeList, DeleteProcThreadAttributeList);
  check(UpdateProcThreadAttribute(startup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams.data(),
                                  sizeof(streams), nullptr, nullptr));
  startup.StartupInfo.cb = sizeof(startup);
  startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  startup.StartupInfo.hStdInput = streams[0];
  startup.StartupInfo.hStdOutput = streams[1];
  startup.StartupInfo.hStdError = streams[2];

  PROCESS_INFORMATION started{};
  check(CreateProcessW(program.c_str(), line.data(), nullptr, nullptr, TRUE,
                       EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW, nullptr, nullptr, &startup.StartupInfo,
                       &started));
  CloseHandle(started.hThread);
  return started.hProcess;
}

}  // namespace

Process::Process(const std::vector<std::string>& arguments, const Descriptor& input, const Descriptor& errors) {
  // Here, reading or writing at an offset moves the file's position.
  check(SetFilePointerEx(handle_of(input), {}, nullptr, FILE_BEGIN));
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  check(CreatePipe(&reading, &writing, nullptr, 1 << 16));
  output_ = win32::owned(reading);
  const Descriptor written = win32::owned(writing);
  const Descriptor streams[] = {inheritable(input), inheritable(written), inheritable(errors)};
  running_ = reinterpret_cast<intptr_t>(
      start(arguments, {handle_of(streams[0]), handle_of(streams[1]), handle_of(streams[2])}));
}

Process::~Process() {
  if (running_ == 0) return;
  TerminateProcess(reinterpret_cast<HANDLE>(running_), 1);
  wait();
}

bool Process::wait() {
  output_ = {};
  const Descriptor process(std::exchange(running_, 0));
  WaitForSingleObject(handle_of(process), INFINITE);
  DWORD status = 0;
  return GetExitCodeProcess(handle_of(process), &status) && status == 0;
}

}  // namespace inferrel
