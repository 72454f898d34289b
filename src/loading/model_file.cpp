#include "loading/model_file.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "base/text_file.h"
#include "loading/hub/settings.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

bool is_control(unsigned char byte) { return byte < ' ' || byte == 0x7F; }

bool is_web_page(std::string_view text) {
  std::string start = ascii_lowercase(text);
  start.erase(0, start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"));
  return start.starts_with("<!doctype") || start.starts_with("<html") || start.starts_with("<?xml");
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  std::error_code absent;
  const fs::path real = fs::canonical(folder, absent);
  return !absent && std::mismatch(real.begin(), real.end(), path.begin(), path.end()).first == real.end();
}

/// The cache in use, or one that was copied or mounted elsewhere.
bool lies_in_hub_cache(const fs::path& path) {
  const fs::path blobs = path.parent_path();
  return (blobs.filename() == "blobs" && blobs.parent_path().filename().string().starts_with("models--")) ||
         lies_in(path, hub::cache_root());
}

}  // namespace

std::shared_ptr<const File> open_model_file(const fs::path& path) {
  auto file = std::make_shared<const File>(path);
  const std::string start = file->read_up_to(0, 64);
  if (start.empty()) fail("{} is empty; download it again", file->name());
  if (start.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder", file->name());
  }
  if (is_web_page(start)) {
    fail("{} is a web page (HTML), not a model file; download it again from the file's direct link", file->name());
  }
  return file;
}

std::string read_model_text(const fs::path& path) {
  if (File(path).size() == 0) return "";
  const auto file = open_model_file(path);
  if (file->size() > kLargestHeader) fail_damaged(file->name(), str("it has over {} MiB", kLargestHeader >> 20));
  return without_byte_order_mark(file->read_up_to(0, file->size()), file->name());
}

void fail_damaged(std::string_view file, std::string_view fault) {
  fail("{} is damaged: {}; download it again", file, fault);
}

void fail_truncated(const File& file, std::string_view where) {
  fail("{} is truncated: it ends at byte {}, {}; download it again", file.name(), file.size(), where);
}

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, is_control, '?');
  return text.size() > kLongest ? shown + "..." : shown;
}

bool stays_inside(std::string_view path) {
  if (path.empty() || std::ranges::any_of(path, is_control) || path.find('\\') != path.npos) return false;
  const fs::path parts(path);
  return !parts.has_root_path() && std::find(parts.begin(), parts.end(), "..") == parts.end();
}

fs::path file_in(const fs::path& folder, const fs::path& name) {
  fs::path path = folder / name;
  std::error_code absent;
  const fs::path real = fs::canonical(path, absent);
  if (absent || lies_in(real, folder.empty() ? "." : folder) || lies_in_hub_cache(real) ||
      environment({"INFERREL_FOLLOW_LINKS"}) == "1") {
    return path;
  }
  fail(
      "{} is a link to {}, outside the model's folder; copy the file in, or set INFERREL_FOLLOW_LINKS=1 if you made "
      "the link",
      path.string(), printable(real.string()));
}

void TensorBytes::add(const Tensor& tensor) {
  left_ -= tensor.bytes();
  if (left_ < 0) fail_damaged(file_.name(), str("tensor {} overlaps others", tensor.origin));
}

const Tensor& add_stored_tensor(Checkpoint::Tensors& tensors, const std::string& name, Shape shape, TensorType type,
                                std::shared_ptr<const File> file, int64_t offset) {
  Tensor tensor{std::move(shape), type, printable(name), {}};
  int64_t bytes = 0;
  try {
    element_count(tensor.shape);
    bytes = tensor.bytes();
  } catch (const Error&) {
    fail_damaged(file->name(), str("tensor {} cannot have shape {} in {}", tensor.origin,
                                   printable(to_string(tensor.shape)), type_info(type).name));
  }
  // With no values, nothing else would bound the other extents.
  if (std::ranges::any_of(tensor.shape, [&](int64_t extent) { return bytes == 0 && extent > (1 << 20); }))
    fail_damaged(file->name(), str("tensor {} is empty, but has shape {}", tensor.origin, to_string(tensor.shape)));
  if (offset < 0) fail_damaged(file->name(), str("tensor {} has a negative offset", tensor.origin));
  if (bytes > 0 && bytes > file->size() - offset) fail_truncated(*file, "before the end of tensor " + tensor.origin);
  if (tensors.contains(name)) fail_damaged(file->name(), str("tensor {} appears twice", tensor.origin));
  tensor.open = [file = std::move(file), offset, row_bytes = tensor.row_bytes()]() -> RowReader {
    return [=](int64_t first, int64_t count, std::byte* out) {
      file->read(offset + first * row_bytes, std::span(out, count * row_bytes));
    };
  };
  return tensors.emplace(name, std::move(tensor)).first->second;
}

std::vector<std::string> split_parts(const std::string& path) {
  constexpr std::string_view kPattern = "-00000-of-00000";
  const size_t dot = path.rfind('.');
  if (dot == path.npos || dot < kPattern.size()) return {path};
  const size_t start = dot - kPattern.size();
  const auto without_number = [](char letter) { return letter >= '0' && letter <= '9' ? '0' : letter; };
  if (!std::ranges::equal(path.substr(start, kPattern.size()), kPattern, {}, without_number)) return {path};
  const int count = std::stoi(path.substr(dot - 5));
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(str("{}-{:05}-of-{:05}{}", path.substr(0, start), part, count, path.substr(dot)));
  }
  return std::ranges::count(parts, path) > 0 ? parts : std::vector{path};
}

}  // namespace inferrel
