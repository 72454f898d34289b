#pragma once

#include "graph/device.h"

namespace inferrel {

/// An executor that can start a batch before it has finished the last.
class Pipeline : public Executor {
 public:
  /// How many batches it takes to keep all of it busy.
  virtual int depth() const = 0;
  /// The batch must last until the next start or finish. If it fails, finish() says so.
  virtual void start(const Batch& batch) = 0;
  /// The result of the oldest batch that was started. The rows last until the next finish.
  virtual Rows finish() = 0;

  Rows run(const Batch& batch) final {
    start(batch);
    return finish();
  }
};

/// An executor that is no pipeline becomes one of depth 1.
std::unique_ptr<Pipeline> as_pipeline(std::unique_ptr<Executor> executor);

}  // namespace inferrel
