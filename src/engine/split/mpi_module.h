#pragma once

#include <chrono>
#include <memory>

#include "engine/split/link.h"

namespace inferrel::split {

/// A process's place among those that an MPI launcher started. If the rank before it falls silent, it ends the process
/// with a message. A process that ends without leave() makes the launcher end the job.
class MpiLink : public Link {
 public:
  /// The ranks on this machine, with this one.
  virtual int ranks_here() const = 0;
  /// Tells the next rank that nothing more will come, and waits for all to have done so.
  virtual void leave() = 0;
};

/// What the library that links MPI offers, under the name `inferrel_mpi_module`.
struct MpiModule {
  /// Once in a process. `patience` is for the rank before.
  std::shared_ptr<MpiLink> (*join)(std::chrono::seconds patience);
};

}  // namespace inferrel::split
