#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "loading/checkpoint.h"

namespace inferrel {

/// A LoRA adapter: for some of a model's matrices, a change of low rank.
struct Adapter {
  /// The change is scale * up * down.
  struct Change {
    Tensor down;  ///< [rank, inputs]
    Tensor up;    ///< [outputs, rank]
    double scale;
  };

  std::filesystem::path path;
  Naming naming;
  std::string architecture{};               ///< If the file states one.
  bool transposed = false;                  ///< The model's folder stores these matrices as [inputs, outputs].
  std::map<std::string, Change> changes{};  ///< By the name of the model's tensor.
};

/// Opens a folder that PEFT saved, or a GGUF adapter. `strength` multiplies its changes.
Adapter open_adapter(const std::filesystem::path& path, double strength = 1);

}  // namespace inferrel
