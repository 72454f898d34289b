#pragma once

#include "base/descriptor.h"

namespace inferrel {

struct Pipe {
  /// Throws std::system_error.
  Pipe();

  Descriptor reading;
  Descriptor writing;
};

}  // namespace inferrel
