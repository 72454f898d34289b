#include "base/posix/pipe.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace inferrel {

Pipe::Pipe() {
  int ends[2];
#ifdef __APPLE__
  const bool made =
      pipe(ends) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 && fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#else
  const bool made = pipe2(ends, O_CLOEXEC) == 0;
#endif
  if (!made) throw std::system_error(errno, std::generic_category());
  reading = Descriptor(ends[0]);
  writing = Descriptor(ends[1]);
}

}  // namespace inferrel
