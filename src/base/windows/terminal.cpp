#include "base/terminal.h"

#include <fcntl.h>
#include <io.h>

#include <cstdio>
#include <cstdlib>

#include "base/windows/win32.h"

namespace inferrel {
namespace {

/// _isatty would say yes to NUL as well.
bool is_console(DWORD stream) {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(stream), &mode);
}

}  // namespace

void prepare_standard_streams() {
  // The console outlives the program, and keeps its code pages.
  static const UINT input_page = GetConsoleCP();
  static const UINT output_page = GetConsoleOutputCP();
  SetConsoleCP(CP_UTF8);
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    SetConsoleCP(input_page);
    SetConsoleOutputCP(output_page);
  });
  // At a console, text mode is what makes Ctrl-Z end the input.
  if (!input_is_terminal()) _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
}

bool input_is_terminal() { return is_console(STD_INPUT_HANDLE); }

bool input_is_pipe_or_file() {
  const DWORD type = GetFileType(GetStdHandle(STD_INPUT_HANDLE));
  return type == FILE_TYPE_PIPE || type == FILE_TYPE_DISK;
}

bool errors_go_to_terminal() { return is_console(STD_ERROR_HANDLE); }

}  // namespace inferrel
