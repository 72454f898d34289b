#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// The short causal convolution, `ssm_conv1d`, and the SiLU that come before a scan.
Value scan_convolution(const Scope& layer, Value x);

/// A scan's rates as GGUF stores them, from the logarithms of their magnitudes, `A_log`.
Tensor rates_from_logs(const Tensor& logs);

}  // namespace inferrel
