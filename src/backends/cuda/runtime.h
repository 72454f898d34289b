#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

namespace inferrel::cuda {

/// The shared memory that a block may ask for on every supported GPU.
inline constexpr int kMostSharedBytes = 91 << 10;

/// Fails with the driver's words unless `status` is success. `doing` completes "the GPU failed while".
void check(cudaError_t status, std::string_view doing);

/// For this thread.
void use_gpu(int index);

/// Rows of floats that a GPU can reach.
struct DeviceRows {
  float* data = nullptr;
  int count = 0;
  int width = 0;
  int stride = 0;

  constexpr float* row(int index) const { return data + int64_t{index} * stride; }
};

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

/// A queue of work for the GPU.
class Stream {
 public:
  Stream();

  cudaStream_t get() const { return stream_.get(); }
  /// Whether a kernel may start before the one ahead of it ends, which takes compute capability 9.0.
  bool overlaps_kernels() const { return overlaps_kernels_; }

  void copy(void* to, const void* from, int64_t bytes) const;
  void copy(DeviceRows to, DeviceRows from) const;
  void wait() const;

 private:
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  bool overlaps_kernels_;
};

/// Host memory that kernels can read and write. It grows on demand, and forgets its contents when it does.
class PinnedBuffer {
 public:
  template <class T>
  T* reserve(int64_t count) {
    if (const int64_t bytes = count * sizeof(T); bytes > capacity_) grow(bytes);
    return static_cast<T*>(data_.get());
  }

  int64_t capacity() const { return capacity_; }

 private:
  void grow(int64_t bytes);

  std::shared_ptr<void> data_;
  int64_t capacity_ = 0;
};

/// Freeing anything waits for all streams, which a stream that is being recorded does not allow.
void outside_recordings(const std::function<void()>& free);

/// Work that was recorded once, and can be queued again with one call.
class Recording {
 public:
  /// `work` queues kernels on `stream`, and must not allocate.
  Recording(const Stream& stream, const std::function<void()>& work);

  void replay(const Stream& stream) const;

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace inferrel::cuda
