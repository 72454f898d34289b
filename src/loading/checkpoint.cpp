#include "loading/checkpoint.h"

#include "loading/model_file.h"

namespace inferrel {

std::optional<std::string> Checkpoint::side_file(std::string_view name) const {
  if (folder.empty() || !std::filesystem::exists(folder / name)) return std::nullopt;
  return read_model_text(file_in(folder, name));
}

}  // namespace inferrel
