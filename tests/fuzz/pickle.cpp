// An input is a PyTorch file, as a zip archive or as a stream of pickles.

#include "fuzzing.h"
#include "loading/model_loader.h"

void inferrel::fuzz(std::string_view input) {
  const Scratch scratch;
  read_tensors(open_checkpoint(scratch.write("model.pth", input)));
}
