#include "loading/model_loader.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "loading/folder_loader.h"
#include "loading/gguf_loader.h"
#include "loading/model_file.h"
#include "loading/packed_folder.h"

namespace inferrel {
namespace {

[[noreturn]] void explain_unknown_file(const std::filesystem::path& path) {
  const std::string start = open_model_file(path)->read_up_to(0, 4);
  std::string_view kind = "not a GGUF file";
  if (start == "PK\3\4" || start.starts_with("\x80\2")) kind = "a PyTorch checkpoint or a zip archive";
  if (start == "lmgg" || start == "fmgg" || start == "tjgg") kind = "in the GGML format that preceded GGUF";
  fail("{} is {}; name a GGUF file, or a folder with config.json beside the weights", path.string(), kind);
}

}  // namespace

Checkpoint open_checkpoint(const std::filesystem::path& path) try {
  if (!std::filesystem::exists(path)) fail("{}: no such file or folder; check the path", path.string());
  const GgufLoader gguf;
  const FolderLoader folder;
  for (const ModelLoader* loader : std::array<const ModelLoader*, 2>{&gguf, &folder}) {
    if (loader->accepts(path)) return unpack_folder(loader->load(path));
  }
  explain_unknown_file(path);
} catch (const std::filesystem::filesystem_error& error) {
  fail("cannot read {}: {}; check the path and its permissions", path.string(), error.code().message());
}

}  // namespace inferrel
