#include "backends/cpu/step.h"

#include <algorithm>

namespace inferrel::cpu {

void Buffer::grow(int64_t bytes) {
  data_.reset();
  capacity_ = 0;
  data_ = device_->allocate(bytes, "a batch's working values");
  capacity_ = bytes;
}

int64_t sequence_of(Starts starts, int64_t row) { return std::ranges::upper_bound(starts, row) - starts.begin() - 1; }

HeadFormat head_format(const StateSpec& state, Precision precision) {
  return {state.key_width, state.value_width, precision != Precision::f32};
}

}  // namespace inferrel::cpu
