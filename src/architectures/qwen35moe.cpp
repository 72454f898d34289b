// Qwen3.5 with experts, beside a shared one that has a gate.

#include "architectures/qwen35.h"

namespace inferrel {
namespace {

class Qwen35Moe : public Qwen35 {};

REGISTER_ARCHITECTURE(Qwen35Moe,
                      {.name = "qwen35moe", .hf = {"Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel
