#include "architectures/granite.h"

namespace inferrel {

REGISTER_ARCHITECTURE(Granite, {.name = "granite", .hf = {"GraniteForCausalLM"}});

}  // namespace inferrel
