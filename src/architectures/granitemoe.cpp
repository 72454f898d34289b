#include "architectures/granitemoe.h"

namespace inferrel {

REGISTER_ARCHITECTURE(GraniteMoe,
                      {.name = "granitemoe", .hf = {"GraniteMoeForCausalLM", "GraniteMoeSharedForCausalLM"}});

}  // namespace inferrel
