#include "text/jinja/budget.h"

#include <cstdlib>

#include "base/error.h"

namespace inferrel::jinja {
namespace {

struct Usage {
  bool limited = false;
  int64_t steps = 0;
  int64_t memory = 0;
  intptr_t stack_start = 0;
};

thread_local Usage usage;

intptr_t stack_position() { return reinterpret_cast<intptr_t>(__builtin_frame_address(0)); }

}  // namespace

Budget::Budget() { usage = {.limited = true, .stack_start = stack_position()}; }

Budget::~Budget() { usage = {}; }

void spend_steps(size_t steps) {
  usage.steps += steps;
  if (usage.steps > kMaxSteps && usage.limited) fail("rendering takes more than {} steps", kMaxSteps);
}

void take_memory(size_t bytes) {
  spend_on_bytes(bytes);
  usage.memory += bytes;
  if (usage.memory > kMaxMemoryBytes && usage.limited) {
    fail("rendering takes more than {} MiB of memory", kMaxMemoryBytes >> 20);
  }
}

void return_memory(size_t bytes) { usage.memory -= bytes; }

void check_stack() {
  if (usage.limited && std::abs(usage.stack_start - stack_position()) > kMaxStackBytes) {
    fail("rendering takes more than {} KiB of stack", kMaxStackBytes >> 10);
  }
}

}  // namespace inferrel::jinja
