#include "architectures/qwen3moe.h"

namespace inferrel {

REGISTER_ARCHITECTURE(Qwen3Moe, {.name = "qwen3moe", .hf = {"Qwen3MoeForCausalLM"}});

}  // namespace inferrel
