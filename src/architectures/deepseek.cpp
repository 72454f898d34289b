#include "architectures/deepseek.h"

namespace inferrel {

REGISTER_ARCHITECTURE(DeepSeek, {.name = "deepseek", .hf = {"DeepseekForCausalLM"}});

}  // namespace inferrel
