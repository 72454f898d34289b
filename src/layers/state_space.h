#pragma once

#include "graph/builder.h"
#include "graph/scope.h"

namespace inferrel {

/// A gated selective scan with a rate for each column and state, from `ssm_in` to `ssm_out`.
Value state_space_by_column(const Scope& layer, Value x);

/// The later form, with one rate for each head. `ssm_norm` follows its gate, if it `normalises`.
Value state_space_by_head(const Scope& layer, Value x, bool normalises = true);

/// Whether a layer of a hybrid attends. GGUF gives the others no key heads.
inline bool attends(const Scope& layer) { return layer.integer("attention.head_count_kv") != 0; }

// Their steps, for a model that does something else between them.

/// The short causal convolution, `ssm_conv1d`, and the SiLU that come before a scan.
Value scan_convolution(const Scope& layer, Value x);

struct HeadScan {
  Value x;
  Value step;    ///< For each head, before `ssm_dt`'s bias and the softplus.
  Value b, c;    ///< For each group of consecutive heads.
  Floats rates;  ///< For each head.
  Floats skips;  ///< For each head, the share of x that passes the scan by.
};

Value scan_by_head(const Scope& layer, const HeadScan& scan);

/// Each value `times` times in a row.
Floats repeated(const Floats& values, int64_t times);

/// A scan's rates as GGUF stores them, from the logarithms of their magnitudes, `A_log`.
Tensor rates_from_logs(const Tensor& logs);

}  // namespace inferrel
