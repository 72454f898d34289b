#pragma once

#include "base/error.h"

namespace inferrel {

/// A device or the system is short of memory. The same work may succeed once something else has been let go.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace inferrel
