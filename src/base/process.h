#pragma once

#include <string>
#include <vector>

#include "base/descriptor.h"

namespace inferrel {

/// Another program, started without a shell. It is killed if it outlives this object.
class Process {
 public:
  /// Looks for the first argument on the PATH. The program reads the file `input` from its start, and its standard
  /// error goes to `errors`. Throws std::system_error if it does not start.
  Process(const std::vector<std::string>& arguments, const Descriptor& input, const Descriptor& errors);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  /// A pipe from its standard output.
  const Descriptor& output() const { return output_; }
  /// Closes that pipe, so that the program cannot be left waiting to write. Returns whether it ended well. Call it
  /// once.
  bool wait();

 private:
  Descriptor output_;
  intptr_t running_ = 0;  ///< Its id, or its handle on Windows.
};

}  // namespace inferrel
