#include "base/text_file.h"

#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/file.h"

namespace inferrel {

std::string read_text_file(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) fail("{} is a folder; name a text file", path.string());
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read {}: {}; check the path", path.string(), last_system_error());
  std::ostringstream text;
  text << file.rdbuf();
  return without_byte_order_mark(std::move(text).str(), path.string());
}

std::string without_byte_order_mark(std::string text, std::string_view name) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) fail("{} is UTF-16; save it as UTF-8", name);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace inferrel
