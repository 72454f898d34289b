#pragma once

#include "cli/open_context.h"
#include "cli/options/common.h"

namespace inferrel::cli {

inline void add_context(CLI::App& command, ContextArguments& context) {
  command.add_option("-c,--ctx-size", context.length, "Context length (default: the model's, as far as memory allows)")
      ->check(kCount);
  command.add_option("-b,--batch-size", context.batch, "Tokens evaluated at once (default: the device's choice)")
      ->check(kPositive);
}

}  // namespace inferrel::cli
