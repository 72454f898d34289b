// CodeShell: StarCoder 2's computation under GPT-2's names.

#include "architectures/core/gpt_mapping.h"
#include "architectures/starcoder2.h"

namespace inferrel {
namespace {

/// The embedding and the head are tied, and a file may hold the matrix under either name.
Matrix vocabulary_table(const Scope& model, std::string_view name, std::string_view other) {
  // One size for both, since every token that is predicted is then looked up.
  const int64_t tokens =
      model.size("vocab_size", model[model["output"].has() ? "output" : "token_embd"].first_extent());
  return model[model[name].has() ? name : other].matrix({tokens, model.size("embedding_length")});
}

class CodeShell : public StarCoder2 {
  Value embedding(const Scope& model, Value tokens) const override {
    return embed(vocabulary_table(model, "token_embd", "output"), tokens);
  }

  Value logits(const Scope& model, Value x) const override {
    return product(final_norm(model, x), {vocabulary_table(model, "output", "token_embd")});
  }

  void map_folder(FolderView& folder) const override {
    folder.require("position_embedding_type", "rope");
    folder.require("group_query_attention", true);
    folder.alias({{"num_key_value_heads", "num_query_groups"}});
    map_gpt(folder);
    // llama.cpp needs the head, and can do without the embedding.
    if (!folder.tensors().contains("output.weight")) folder.rename({{"token_embd", "output"}});
  }
};

REGISTER_ARCHITECTURE(CodeShell, {.name = "codeshell", .hf = {"CodeShellForCausalLM"}});

}  // namespace
}  // namespace inferrel
