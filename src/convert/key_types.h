#pragma once

#include "loading/gguf_loader.h"

namespace inferrel {

/// Settings in the types that llama.cpp demands of their keys: it takes no integer for a float, nor one of another
/// width. Keys under "inferrel." are ours alone, and lose no precision.
GgufKeys encode_keys(const Metadata& metadata);

}  // namespace inferrel
