#include "architectures/starcoder2.h"

namespace inferrel {

REGISTER_ARCHITECTURE(StarCoder2, {.name = "starcoder2", .hf = {"Starcoder2ForCausalLM"}});

}  // namespace inferrel
