#include "architectures/gpt2.h"

namespace inferrel {

REGISTER_ARCHITECTURE(Gpt2, {.name = "gpt2", .hf = {"GPT2LMHeadModel"}});

}  // namespace inferrel
