// The calls of the CUDA runtime and of cuBLAS that the back end makes, on the host's memory.

#include <cublas_v2.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <span>
#include <vector>

#include "base/shape.h"
#include "base/tensor_type.h"
#include "threads.h"

namespace inferrel::emulator {
namespace {

constexpr size_t kMemory = size_t{8} << 30;

using Graph = std::vector<std::function<void()>>;
thread_local Graph* recording = nullptr;

std::mutex allocations_mutex;
std::map<void*, std::span<char>> allocations;

cudaError_t unrecorded() { return recording ? cudaErrorStreamCaptureUnsupported : cudaSuccess; }

/// Full of NaN, and ending at a page that cannot be touched.
void* allocate(size_t wanted) {
  const int64_t page = getpagesize();
  const int64_t bytes = round_up(wanted, 16);
  const int64_t usable = round_up(bytes, page);
  auto* const first =
      static_cast<char*>(mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  require(first != MAP_FAILED && mprotect(first + usable, page, PROT_NONE) == 0, "a shortage of the host's memory");
  void* const memory = std::memset(first + usable - bytes, 0xFF, bytes);
  const std::scoped_lock lock(allocations_mutex);
  allocations[memory] = {first, first + usable + page};
  return memory;
}

std::vector<float> column_of(const void* halves, int64_t first, int count) {
  std::vector<float> values(count);
  to_floats(TensorType::f16, static_cast<const std::byte*>(halves) + 2 * first, values);
  return values;
}

}  // namespace

void queue(const std::function<void()>& work) { recording ? recording->push_back(work) : work(); }

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
extern "C" {

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "not allowed while recording"; }
cudaError_t cudaSetDevice(int /*device*/) { return cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* /*stream*/, unsigned /*flags*/) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return unrecorded(); }
cudaError_t cudaGetDevice(int* /*device*/) { return cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* /*value*/, cudaDeviceAttr /*attribute*/, int /*device*/) { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  properties->major = 9;
  std::ranges::copy("Emulated", properties->name);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = kMemory;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  if (bytes > kMemory) return cudaErrorMemoryAllocation;
  *memory = allocate(bytes);
  return unrecorded();
}

cudaError_t cudaFree(void* memory) {
  const std::scoped_lock lock(allocations_mutex);
  const std::span<char> pages = allocations.extract(memory).mapped();
  munmap(pages.data(), pages.size());
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** memory, size_t bytes) { return cudaMalloc(memory, bytes); }
cudaError_t cudaFreeHost(void* memory) { return cudaFree(memory); }

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  std::memcpy(to, from, bytes);
  return unrecorded();
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind /*kind*/, cudaStream_t /*stream*/) {
  require(width <= to_pitch && width <= from_pitch, "rows that overlap");
  for (size_t row = 0; row < height; ++row) {
    std::memcpy(static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width);
  }
  return unrecorded();
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t /*stream*/) {
  std::memset(to, value, bytes);
  return unrecorded();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t /*stream*/, cudaStreamCaptureMode /*mode*/) {
  recording = new Graph;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  *graph = reinterpret_cast<cudaGraph_t>(recording);
  recording = nullptr;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long /*flags*/) {
  *executable = reinterpret_cast<cudaGraphExec_t>(new Graph(*reinterpret_cast<Graph*>(graph)));
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t /*stream*/) {
  for (const auto& work : *reinterpret_cast<Graph*>(executable)) work();
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete reinterpret_cast<Graph*>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(reinterpret_cast<cudaGraph_t>(executable));
}

cublasStatus_t cublasCreate(cublasHandle_t* /*handle*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasDestroy(cublasHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasSetStream(cublasHandle_t /*handle*/, cudaStream_t /*stream*/) { return CUBLAS_STATUS_SUCCESS; }
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "not emulated"; }

/// Matrices lie column by column.
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t /*handle*/, cublasOperation_t a_form, cublasOperation_t b_form,
                                          int m, int n, int k, const void* /*alpha*/, const void* a,
                                          cudaDataType /*a_type*/, int a_pitch, long long a_stride, const void* b,
                                          cudaDataType /*b_type*/, int b_pitch, long long b_stride,
                                          const void* /*beta*/, void* c, cudaDataType /*c_type*/, int c_pitch,
                                          long long c_stride, int batches, cublasComputeType_t /*compute*/,
                                          cublasGemmAlgo_t /*algorithm*/) {
  if (a_form != CUBLAS_OP_T || b_form != CUBLAS_OP_N || recording) return CUBLAS_STATUS_NOT_SUPPORTED;
  for (int64_t batch = 0; batch < batches; ++batch) {
    std::vector<std::vector<float>> rows(m);
    for (int64_t i = 0; i < m; ++i) rows[i] = column_of(a, batch * a_stride + i * a_pitch, k);
    for (int64_t j = 0; j < n; ++j) {
      const std::vector<float> column = column_of(b, batch * b_stride + j * b_pitch, k);
      float* out = static_cast<float*>(c) + batch * c_stride + j * c_pitch;
      for (const std::vector<float>& row : rows)
        *out++ = std::transform_reduce(row.begin(), row.end(), column.begin(), 0.0F);
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace inferrel::emulator
