#include "architectures/core/plugin_loader.h"

#include <set>
#include <sstream>

#include "architectures/core/plugin.h"
#include "base/file.h"
#include "base/shared_library.h"
#include "base/strings.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// From the file's bytes, since loading a library already runs some of its code.
void check_build(const fs::path& path) {
  constexpr std::string_view kMark = INFERREL_PLUGIN_MARK;
  constexpr size_t kLongestId = 80;
  const File file(path);
  const std::string bytes = file.read_up_to(0, file.size());
  const size_t at = bytes.find(kMark);
  if (at == std::string::npos) fail("{} is not a plugin for inferrel; build it with INFERREL_PLUGIN", file.name());
  const std::string text = bytes.substr(at + kMark.size(), kLongestId);
  if (const std::string build = text.substr(0, text.find('\0')); build != INFERREL_BUILD_ID) {
    fail("the plugin {} was built for inferrel {}, and this is {}; build it again", file.name(), build,
         INFERREL_BUILD_ID);
  }
}

}  // namespace

void load_plugins(std::span<const std::string> paths, ArchitectureRegistry& registry) {
  std::vector<std::string> places(paths.begin(), paths.end());
  std::istringstream listed(environment({"INFERREL_PLUGIN_PATH"}));
  for (std::string place; std::getline(listed, place, kPathListSeparator);) {
    // An empty entry must not come to mean the current folder.
    if (!place.empty()) places.push_back(place);
  }
  std::set<fs::path> libraries;
  for (const std::string& place : places) {
    if (!fs::exists(place)) fail("there is no plugin at {}; check --plugin and INFERREL_PLUGIN_PATH", place);
    if (!fs::is_directory(place)) {
      libraries.insert(fs::canonical(place));
      continue;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(place)) {
      if (entry.path().extension() == kSharedLibraryExtension) libraries.insert(fs::canonical(entry));
    }
  }
  for (const fs::path& library : libraries) {
    check_build(library);
    reinterpret_cast<void (*)(ArchitectureRegistry&)>(load_symbol(library, "inferrel_plugin"))(registry);
  }
}

}  // namespace inferrel
