#pragma once

#include "loading/checkpoint.h"

namespace inferrel {

/// Whether `join_quantized_weights` knows the `quant_method` of a folder's `quantization_config`.
bool is_known_quantization(std::string_view method);

/// Makes one tensor, under the weight's own name, of the codes and the scales of each weight of a folder that is
/// published quantized. FP8 becomes F16. MXFP4 becomes GGUF's type of that name, with a row for each output.
void join_quantized_weights(Checkpoint& folder);

}  // namespace inferrel
