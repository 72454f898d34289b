#include "loading/checkpoint.h"

#include "base/text_file.h"

namespace inferrel {

std::optional<std::string> Checkpoint::side_file(std::string_view name) const {
  if (folder.empty() || !std::filesystem::exists(folder / name)) return std::nullopt;
  return read_text_file(folder / name);
}

}  // namespace inferrel
