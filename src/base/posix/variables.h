#pragma once

#ifdef __APPLE__
#include <crt_externs.h>
#else
#include <unistd.h>
#endif

namespace inferrel {

/// `environ`, which a shared library on macOS cannot name.
inline char** all_variables() {
#ifdef __APPLE__
  return *_NSGetEnviron();
#else
  return environ;
#endif
}

}  // namespace inferrel
