#include "engine/pipeline.h"

namespace inferrel {
namespace {

class OneAtATime final : public Pipeline {
 public:
  explicit OneAtATime(std::unique_ptr<Executor> executor) : executor_(std::move(executor)) {}

  int depth() const override { return 1; }
  void start(const Batch& batch) override { batch_ = batch; }
  Rows finish() override { return executor_->run(batch_); }
  std::span<const Token> shortlisted() const override { return executor_->shortlisted(); }

 private:
  std::unique_ptr<Executor> executor_;
  Batch batch_{};
};

}  // namespace

std::unique_ptr<Pipeline> as_pipeline(std::unique_ptr<Executor> executor) {
  if (!dynamic_cast<Pipeline*>(executor.get())) return std::make_unique<OneAtATime>(std::move(executor));
  return std::unique_ptr<Pipeline>(static_cast<Pipeline*>(executor.release()));
}

}  // namespace inferrel
