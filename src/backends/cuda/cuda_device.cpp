#include <atomic>

#include "backends/cuda/program.h"
#include "backends/gpu_module.h"
#include "base/out_of_memory.h"
#include "base/pages.h"

namespace inferrel::cuda {
namespace {

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "starting");
  return properties;
}

std::string describe(const cudaDeviceProp& gpu) { return str("{}, sm_{}{}", +gpu.name, gpu.major, gpu.minor); }

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, const DeviceOptions& options, std::shared_ptr<Device> host)
      : index_(index),
        description_(describe(properties_of(index))),
        host_(std::move(host)),
        offload_(options.offload),
        unspent_(options.memory > 0 ? options.memory : INT64_MAX) {
    use_gpu(index);
  }

  std::string name() const override { return str("cuda:{}", index_); }
  std::string description() const override { return description_; }
  int threads() const override { return host_->threads(); }

  /// Other programs share the GPU, so the driver is asked each time.
  int64_t free_memory() const override {
    use_gpu(index_);
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "counting its memory");
    return std::min<int64_t>(unspent_, free);
  }

  std::shared_ptr<std::byte> allocate(int64_t bytes, std::string_view purpose) override {
    use_gpu(index_);
    void* memory = nullptr;
    const cudaError_t status = bytes > unspent_ ? cudaErrorMemoryAllocation : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      throw OutOfMemory(
          str("{} need {} of memory on {}, and {} is free; use a smaller input, a shorter context (-c), or fewer "
              "layers on the GPU (-ngl)",
              purpose, format_bytes(bytes), name(), format_bytes(free_memory())));
    }
    check(status, "allocating");
    unspent_ -= bytes;
    return {static_cast<std::byte*>(memory), [this, bytes](std::byte* done) {
              outside_recordings([&] { cudaFree(done); });
              unspent_ += bytes;
            }};
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    use_gpu(index_);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread), "copying");
    check(cudaStreamSynchronize(cudaStreamPerThread), "copying");
  }

  std::unique_ptr<Program> load(const Network& network, Precision precision) override {
    return std::make_unique<CudaProgram>(network, precision, Machine{index_, *this, *host_, offload_});
  }

 private:
  int index_;
  std::string description_;
  std::shared_ptr<Device> host_;
  Offload offload_;
  std::atomic<int64_t> unspent_;  ///< Of the budget, if one was set.
};

std::vector<int> usable_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice) return {};
  check(status, "starting");
  std::vector<int> usable;
  for (int index = 0; index < count; ++index) {
    if (properties_of(index).major >= 8) usable.push_back(index);
  }
  if (count > 0 && usable.empty())
    fail("the GPU ({}) is older than sm_80; use --device cpu", describe(properties_of(0)));
  return usable;
}

std::shared_ptr<Device> open_gpu(int index, const DeviceOptions& options, std::shared_ptr<Device> host) {
  return std::make_shared<CudaDevice>(index, options, std::move(host));
}

}  // namespace

extern "C" const GpuModule inferrel_gpu_module{usable_gpus, open_gpu};

}  // namespace inferrel::cuda
