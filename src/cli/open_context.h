#pragma once

#include <memory>

#include "cli/commands.h"

namespace inferrel {
class Context;
}  // namespace inferrel

namespace inferrel::cli {

struct ContextArguments {
  int64_t length = 0;
  std::optional<int64_t> batch;
};

std::unique_ptr<Context> open_context(const CommonArguments& common, const ContextArguments& arguments);

}  // namespace inferrel::cli
