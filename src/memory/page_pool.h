#pragma once

#include <map>
#include <memory>
#include <vector>

#include "graph/device.h"

namespace inferrel {

/// Returns to its pool when the last sequence that shares it lets go.
using Page = std::shared_ptr<std::byte>;

/// Hands out pages of device memory within a budget, taking the memory only as it is needed. It must outlive them.
///
/// Memory comes in slabs, each cut into pages of one size. Slabs may pass the budget by one for each size, so that
/// pages taken from an empty pool can fill it exactly.
class PagePool {
 public:
  PagePool(Device& device, int64_t budget);

  Device& device() const { return device_; }
  int64_t budget() const { return budget_; }
  int64_t free_bytes() const { return budget_ - used_; }
  /// Its contents are arbitrary. Null if the budget is short, if what is free lies in slabs of other sizes, or if the
  /// device has less than the budget promised.
  Page take(int64_t bytes);
  /// What the device said when it last gave no memory.
  const std::string& refusal() const { return refusal_; }
  /// Gives the slabs that nobody uses back to the device.
  void trim();

 private:
  struct Slab {
    std::shared_ptr<std::byte> memory;
    int64_t pages_in_use = 0;
  };
  struct Slot {
    std::shared_ptr<Slab> slab;
    std::byte* data;
  };

  bool add_slab(int64_t page_bytes);

  Device& device_;
  int64_t budget_;
  int64_t slab_bytes_;
  std::string refusal_ = "the memory for the sequences' states is too scattered; try again";
  int64_t used_ = 0;
  int64_t held_ = 0;                           ///< In slabs, used or not.
  std::map<int64_t, std::vector<Slot>> idle_;  ///< By size.
};

}  // namespace inferrel
