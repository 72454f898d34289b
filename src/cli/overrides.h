#pragma once

#include <optional>
#include <string>
#include <vector>

#include "loading/checkpoint.h"

namespace inferrel::cli {

/// llama.cpp's flags that replace settings of a GGUF file.
struct OverrideArguments {
  std::vector<std::string> keys;  ///< Each as KEY=TYPE:VALUE.
  std::string rope_scaling;
  std::optional<double> rope_scale, rope_base;
  int64_t original_context = 0;
};

Checkpoint overridden(Checkpoint checkpoint, const OverrideArguments& arguments);

}  // namespace inferrel::cli
