#include "loading/safetensors.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "loading/flat_json.h"
#include "loading/model_file.h"

namespace inferrel {
namespace {

/// The file starts with the length of its JSON header, and the tensors' bytes follow that header.
struct Header {
  Metadata fields;
  int64_t end = 0;
};

Header read_header(const File& file) {
  uint64_t length = 0;
  if (std::cmp_less(file.size(), sizeof(length))) fail_truncated(file, "inside its header");
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > kLargestHeader) fail_damaged(file.name(), "it does not start with a safetensors header");
  Header header{{}, static_cast<int64_t>(sizeof(length) + length)};
  if (header.end > file.size()) fail_truncated(file, "inside its header");
  flatten_json(file.read_up_to(sizeof(length), length), file.name(), "", header.fields, RepeatedKeys::refuse);
  return header;
}

template <class T>
const T& field(const File& file, const Header& header, const std::string& tensor, std::string_view name) {
  const T* value = std::get_if<T>(header.fields.find(str("{}.{}", tensor, name)));
  if (!value) fail_damaged(file.name(), str("tensor {} has no valid {}", printable(tensor), name));
  return *value;
}

}  // namespace

void add_safetensors(const std::filesystem::path& path, std::string_view prefix, Checkpoint::Tensors& tensors) {
  const auto file = open_model_file(path);
  const Header header = read_header(*file);
  TensorBytes taken(*file);
  for (const auto& entry : header.fields.entries()) {
    const std::string& key = entry.first;
    if (key.starts_with("__metadata__.") || !key.ends_with(".dtype")) continue;
    const std::string name = key.substr(0, key.rfind('.'));
    const auto& dtype = field<std::string>(*file, header, name, "dtype");
    const auto& shape = field<Metadata::Integers>(*file, header, name, "shape");
    const auto& range = field<Metadata::Integers>(*file, header, name, "data_offsets");

    const auto type = std::ranges::find(all_types(), dtype, &TypeInfo::name);
    if (type == all_types().end() || type->layout) {
      fail("{} stores tensor {} in the unknown type {}; use a copy of the model in F32, F16 or BF16", file->name(),
           printable(name), printable(dtype));
    }
    if (range.size() != 2 || range[0] < 0 || range[1] < range[0]) {
      fail_damaged(file->name(), str("tensor {} has no valid data_offsets", printable(name)));
    }
    // An offset past the end stays there, without overflowing.
    const int64_t offset = header.end + std::min(range[0], file->size());
    const Tensor& tensor = add_stored_tensor(tensors, str("{}{}", prefix, name), shape, type->type, file, offset);
    if (tensor.bytes() != range[1] - range[0]) {
      fail_damaged(file->name(), str("tensor {} has {} bytes, but its shape and type need {}", tensor.origin,
                                     range[1] - range[0], tensor.bytes()));
    }
    taken.add(tensor);
  }
}

}  // namespace inferrel
