// An input is a GGUF file: its tensors, as a model or an adapter, and its tokenizer.

#include "loading/adapter.h"
#include "loading/gguf_loader.h"
#include "loading/model_loader.h"
#include "use_tokenizer.h"

void inferrel::fuzz(std::string_view input) {
  const Scratch scratch;
  const std::filesystem::path path = scratch.write("model.gguf", input);
  const Checkpoint checkpoint = open_checkpoint(path);
  read_tensors(checkpoint);
  read_gguf_keys(path);
  attempt([&] { open_adapter(path, 1); });
  use_tokenizer(checkpoint);
}
