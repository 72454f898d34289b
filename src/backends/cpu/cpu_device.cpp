#include "backends/cpu/cpu_device.h"

#include <algorithm>
#include <atomic>

#include "backends/cpu/program.h"
#include "base/error.h"
#include "base/out_of_memory.h"
#include "base/pages.h"
#include "base/system.h"

namespace inferrel::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  CpuDevice(std::string name, const Kernels& kernels, int threads, int64_t memory)
      : name_(std::move(name)),
        kernels_(kernels),
        pool_(threads > 0 ? threads : usable_cores()),
        free_(memory > 0 ? memory : available_memory()) {}

  std::string name() const override { return name_; }
  std::string description() const override { return str("{}, {}", processor_name(), kernels_.instruction_set); }
  int threads() const override { return pool_.threads(); }
  int64_t free_memory() const override { return free_; }
  const Kernels& kernels() const { return kernels_; }

  std::shared_ptr<std::byte> allocate(int64_t bytes, std::string_view purpose) override {
    if (bytes > free_) {
      throw OutOfMemory(str("{} need {} of memory, and {} is free; use a smaller model or input, or quantize with -q",
                            purpose, format_bytes(bytes), format_bytes(free_)));
    }
    const std::shared_ptr<std::byte> pages = allocate_pages(bytes);
    free_ -= bytes;
    return {pages.get(), [this, pages, bytes](std::byte*) { free_ += bytes; }};
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) override { std::copy_n(from, bytes, to); }

  std::unique_ptr<Program> load(const Network& network, Precision precision) override {
    return make_program(network, precision, kernels_, *this, pool_);
  }

 private:
  std::string name_;
  const Kernels& kernels_;
  ThreadPool pool_;
  std::atomic<int64_t> free_;
};

}  // namespace

std::shared_ptr<Device> make_device(std::string name, const Kernels& kernels, int threads, int64_t memory) {
  return std::make_shared<CpuDevice>(std::move(name), kernels, threads, memory);
}

const Kernels& kernels_of(const Device& device) {
  const auto* processor = dynamic_cast<const CpuDevice*>(&device);
  if (!processor) fail("only a CPU is profiled, and this is {}; give --device cpu", device.name());
  return processor->kernels();
}

}  // namespace inferrel::cpu
