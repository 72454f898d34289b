#include "base/line_reader.h"

#include <atomic>
#include <cstdio>

#include "base/windows/win32.h"

namespace inferrel {
namespace {

constexpr wchar_t kControlD = 4;
constexpr wchar_t kControlZ = 26;

std::atomic<bool> interrupt_seen;

BOOL WINAPI on_console_event(DWORD event) {
  if (event == CTRL_C_EVENT) interrupt_seen = true;
  return event == CTRL_C_EVENT;
}

}  // namespace

struct LineReader::State {
  /// The console edits a line in place, so this is the longest that can be typed.
  std::wstring typed = std::wstring(1 << 15, L'\0');
};

LineReader::LineReader() : state_(std::make_unique<State>()) { SetConsoleCtrlHandler(on_console_event, TRUE); }

LineReader::~LineReader() { SetConsoleCtrlHandler(on_console_event, FALSE); }

std::optional<std::string> LineReader::read(const char* prompt) {
  std::fputs(prompt, stderr);
  std::fflush(stderr);
  CONSOLE_READCONSOLE_CONTROL endings{};
  endings.nLength = sizeof(endings);
  endings.dwCtrlWakeupMask = 1 << kControlD;
  DWORD length = 0;
  SetLastError(ERROR_SUCCESS);
  ReadConsoleW(GetStdHandle(STD_INPUT_HANDLE), state_->typed.data(), state_->typed.size(), &length, &endings);
  // The handler has a thread of its own, and may run before this or after.
  interrupt_seen = length == 0 && GetLastError() == ERROR_OPERATION_ABORTED;
  const std::wstring_view line(state_->typed.data(), length);
  if (line.empty() || line.starts_with(kControlZ) || line.find(kControlD) != line.npos) return std::nullopt;
  return win32::utf8(line.substr(0, line.find_first_of(L"\r\n")));
}

// The console keeps its own history.
void LineReader::remember(const std::string& /*entry*/) {}

bool LineReader::interrupted() { return interrupt_seen; }

}  // namespace inferrel
