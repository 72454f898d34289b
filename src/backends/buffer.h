#pragma once

#include "graph/device.h"

namespace inferrel {

/// Memory from a device's budget that grows on demand, and forgets its contents when it does.
class Buffer {
 public:
  explicit Buffer(Device& device) : device_(&device) {}

  template <class T>
  T* reserve(int64_t count) {
    if (const int64_t bytes = count * sizeof(T); bytes > capacity_) grow(bytes);
    return reinterpret_cast<T*>(data_.get());
  }

  int64_t capacity() const { return capacity_; }

  void release() {
    data_.reset();
    capacity_ = 0;
  }

 private:
  void grow(int64_t bytes) {
    release();
    data_ = device_->allocate(bytes, "a batch's working values");
    capacity_ = bytes;
  }

  Device* device_;
  std::shared_ptr<std::byte> data_;
  int64_t capacity_ = 0;
};

}  // namespace inferrel
