// XVERSE: Llama under another name.

#include "architectures/llama.h"

namespace inferrel {
namespace {

class Xverse : public Llama {};

REGISTER_ARCHITECTURE(Xverse, {.name = "xverse", .hf = {"XverseForCausalLM"}});

}  // namespace
}  // namespace inferrel
