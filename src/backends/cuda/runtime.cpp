#include "backends/cuda/runtime.h"

#include <mutex>

#include "base/error.h"
#include "base/pages.h"

namespace inferrel::cuda {
namespace {

std::mutex recording_mutex;

}  // namespace

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  fail("the GPU failed while {}: {}; --device cpu runs without it", doing, cudaGetErrorString(status));
}

void use_gpu(int index) { check(cudaSetDevice(index), "starting"); }

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting");
  stream_.reset(stream);
  int device = 0;
  int generation = 0;
  check(cudaGetDevice(&device), "starting");
  check(cudaDeviceGetAttribute(&generation, cudaDevAttrComputeCapabilityMajor, device), "starting");
  overlaps_kernels_ = generation >= 9;
}

void Stream::copy(void* to, const void* from, int64_t bytes) const {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, get()), "copying");
}

void Stream::copy(DeviceRows to, DeviceRows from) const {
  if (to.count == 0 || to.width == 0) return;
  const size_t row_bytes = to.width * sizeof(float);
  if (to.count == 1 || (to.stride == to.width && from.stride == to.width))
    return copy(to.data, from.data, to.count * row_bytes);
  check(cudaMemcpy2DAsync(to.data, to.stride * sizeof(float), from.data, from.stride * sizeof(float), row_bytes,
                          to.count, cudaMemcpyDefault, get()),
        "copying");
}

void Stream::wait() const { check(cudaStreamSynchronize(get()), "computing"); }

void PinnedBuffer::grow(int64_t bytes) {
  data_.reset();
  capacity_ = 0;
  bytes += bytes / 4;  // page tables grow a little at a time, and pinning is slow
  void* memory = nullptr;
  check(cudaMallocHost(&memory, bytes), str("pinning {} of the host's memory", format_bytes(bytes)));
  data_ = {memory, [](void* pinned) { outside_recordings([&] { cudaFreeHost(pinned); }); }};
  capacity_ = bytes;
}

void outside_recordings(const std::function<void()>& free) {
  const std::scoped_lock lock(recording_mutex);
  free();
}

Recording::Recording(const Stream& stream, const std::function<void()>& work) {
  const std::scoped_lock lock(recording_mutex);
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "recording a step");
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream.get(), &graph);
  const Owned<cudaGraph_t, cudaGraphDestroy> owned(graph);
  if (failure) std::rethrow_exception(failure);
  check(status, "recording a step");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "recording a step");
  graph_.reset(executable);
}

void Recording::replay(const Stream& stream) const {
  check(cudaGraphLaunch(graph_.get(), stream.get()), "starting a step");
}

}  // namespace inferrel::cuda
