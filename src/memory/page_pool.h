#pragma once

#include <map>
#include <memory>
#include <vector>

#include "graph/device.h"

namespace inferrel {

/// Returns to its pool when the last sequence that shares it lets go.
using Page = std::shared_ptr<std::byte>;

/// Hands out pages of device memory within a budget, taking the memory only as it is needed. It must outlive them.
class PagePool {
 public:
  PagePool(Device& device, int64_t budget) : device_(device), budget_(budget) {}

  int64_t budget() const { return budget_; }
  int64_t free_bytes() const { return budget_ - used_; }
  /// Its contents are arbitrary. The caller checks free_bytes() first.
  Page take(int64_t bytes);

 private:
  Device& device_;
  int64_t budget_;
  int64_t used_ = 0;
  int64_t idle_bytes_ = 0;
  std::map<int64_t, std::vector<Page>> idle_;  ///< By size. Each holds the slab that it is part of.
};

}  // namespace inferrel
