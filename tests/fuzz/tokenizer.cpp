// An input is the files of a folder's tokenizer.

#include "json_mutator.h"
#include "use_tokenizer.h"

void inferrel::fuzz(std::string_view input) {
  const Scratch scratch;
  scratch.unpack(input);
  use_tokenizer({scratch.path(), Naming::hugging_face, {}, {}, scratch.path()});
}
