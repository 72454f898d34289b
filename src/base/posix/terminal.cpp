#include "base/terminal.h"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

namespace inferrel {

void prepare_standard_streams() {
  // A write past the limit on a file's size then fails, as on a full disk, and does not end the program.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool input_is_terminal() { return isatty(STDIN_FILENO) != 0; }

bool input_is_pipe_or_file() {
  struct stat input{};
  return fstat(STDIN_FILENO, &input) == 0 && (S_ISFIFO(input.st_mode) || S_ISREG(input.st_mode));
}

bool errors_go_to_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace inferrel
