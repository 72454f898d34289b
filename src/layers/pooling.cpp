#include "layers/pooling.h"

#include "base/error.h"

namespace inferrel {

Value pooled(const Scope& model, Value x) {
  const int64_t type = model.integer("pooling_type", static_cast<int64_t>(Pooling::mean));
  if (type < 0 || type > static_cast<int64_t>(Pooling::last)) {
    fail("pooling type {} is not supported; choose one with --pooling", type);
  }
  return pool(x, static_cast<Pooling>(type));
}

}  // namespace inferrel
