// An input is the files of a folder: weights, their index, and settings.

#include "json_mutator.h"
#include "loading/adapter.h"
#include "loading/model_loader.h"

void inferrel::fuzz(std::string_view input) {
  const Scratch scratch;
  scratch.unpack(input);
  attempt([&] { open_adapter(scratch.path(), 1); });
  read_tensors(open_checkpoint(scratch.path()));
}
