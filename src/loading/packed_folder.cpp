#include "loading/packed_folder.h"

#include <memory>

#include "base/error.h"
#include "loading/flat_json.h"

namespace inferrel {

Checkpoint unpack_folder(Checkpoint file) {
  const auto* architecture = std::get_if<std::string>(file.metadata.find("general.architecture"));
  const std::string own = architecture ? *architecture + "." : "";
  if (file.naming != Naming::gguf || !architecture || !std::get_if<std::string>(file.metadata.find(own + "config")))
    return file;

  Checkpoint folder{file.path, Naming::hugging_face, {}, std::move(file.tensors), {}};
  for (const auto& [key, value] : file.metadata.entries()) {
    const std::string name = key.substr(key.starts_with(own) ? own.size() : 0);
    const auto* text = std::get_if<std::string>(&value);
    if (text && name == "tokenizer") {
      folder.outside_tokenizer = [json = std::make_shared<const std::string>(*text)] { return *json; };
    } else if (text && name.ends_with("config")) {
      flatten_json(*text, str("{} of {}", key, file.path.string()), name == "config" ? "" : name, folder.metadata);
    } else {
      folder.metadata.set(key, value);
    }
  }
  return folder;
}

}  // namespace inferrel
