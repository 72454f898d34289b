#include "loading/pytorch/state_dict.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "loading/model_file.h"
#include "loading/pytorch/pickle.h"
#include "loading/pytorch/zip.h"

namespace inferrel {
namespace {

using pytorch::Extent;
using pytorch::Pickle;
using Object = Pickle::Object;
using Storages = std::map<std::string, Extent, std::less<>>;

constexpr int64_t kLargestPickle = 32 << 20;
/// A block that layers share is listed for each of them.
constexpr int64_t kMostUses = 32;

/// A view of a storage, in elements.
struct StoredTensor {
  std::string name;
  std::string_view storage;
  TensorType type;
  int64_t first;
  Shape shape;
  Shape strides;
};

TensorType storage_type(std::string_view storage_class, const File& file) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kNames{{
      {"FloatStorage", "F32"},
      {"HalfStorage", "F16"},
      {"BFloat16Storage", "BF16"},
      {"DoubleStorage", "F64"},
      {"LongStorage", "I64"},
      {"IntStorage", "I32"},
      {"ShortStorage", "I16"},
      {"CharStorage", "I8"},
      {"ByteStorage", "U8"},
      {"BoolStorage", "BOOL"},
  }};
  for (const auto& [known, name] : kNames) {
    if (known == storage_class) return std::ranges::find(all_types(), name, &TypeInfo::name)->type;
  }
  fail("{} holds a {}, which is not supported; save the model in F32, F16 or BF16", file.name(),
       printable(storage_class));
}

Shape integers(const Pickle& pickle, const Object& sequence) {
  Shape values;
  for (size_t index = 0; index < std::min(sequence.items.size(), kDeepestNesting); ++index) {
    values.push_back(pickle.item(sequence, index, Object::integer).number);
  }
  return values;
}

/// Training scripts keep the weights one level down, beside the optimiser's state.
const Object& find_weights(const Pickle& pickle, const File& file) {
  const Object& root = pickle.root();
  if (root.kind != Object::dictionary)
    fail("{} holds no dictionary of weights; save the model's state_dict()", file.name());
  for (size_t at = 0; at + 1 < root.items.size(); at += 2) {
    const std::string_view key = pickle[root.items[at]].text;
    const Object& value = pickle[root.items[at + 1]];
    if ((key == "state_dict" || key == "model") && value.kind == Object::dictionary) return value;
  }
  return root;
}

std::vector<StoredTensor> list_tensors(const Pickle& pickle, const File& file) {
  std::vector<StoredTensor> tensors;
  const Object& weights = find_weights(pickle, file);
  for (size_t at = 0; at + 1 < weights.items.size(); at += 2) {
    const Object* value = &pickle[weights.items[at + 1]];
    if (value->kind != Object::call) continue;
    if (value->text.starts_with("_rebuild_parameter")) value = &pickle.item(*value, 0, Object::call);
    const std::string_view name = pickle.item(weights, at, Object::string).text;
    if (name.size() > kLongestKey || tensors.size() == kMostKeys)
      fail_damaged(file.name(), "its tensors' names are too long");
    if (value->text != "_rebuild_tensor_v2" && value->text != "_rebuild_tensor") {
      fail("{} would call {} to make {}; only plain tensors are read, so save the model as safetensors", file.name(),
           printable(value->text), printable(name));
    }
    const Object& storage = pickle.item(*value, 0, Object::persistent);
    tensors.push_back({std::string(name), pickle.item(storage, 2, Object::string).text,
                       storage_type(pickle.item(storage, 1, Object::global).text, file),
                       pickle.item(*value, 1, Object::integer).number,
                       integers(pickle, pickle.item(*value, 2, Object::sequence)),
                       integers(pickle, pickle.item(*value, 3, Object::sequence))});
  }
  return tensors;
}

/// The number of elements from a view's first to its last, or -1 if they or it would not fit in `available`.
int64_t elements_spanned(const StoredTensor& view, int64_t available) {
  if (view.strides.size() != view.shape.size() || available < 0) return -1;
  if (std::ranges::count(view.shape, 0) > 0) return 0;
  int64_t span = 1;
  int64_t count = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t steps = view.shape[axis] - 1;
    if (view.shape[axis] < 0 || view.shape[axis] > available / count) return -1;
    if (steps > 0 && (view.strides[axis] < 0 || view.strides[axis] > (available - span) / steps)) return -1;
    span += steps * view.strides[axis];
    count *= view.shape[axis];
  }
  return span <= available ? span : -1;
}

bool is_contiguous(const StoredTensor& view) {
  int64_t stride = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; stride *= view.shape[axis]) {
    if (view.shape[axis] > 1 && view.strides[axis] != stride) return false;
  }
  return true;
}

/// Reads a view that was saved transposed or sliced. `span` is all that it covers, as a column.
RowReader gathering_reader(const StoredTensor& view, const Tensor& span) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(span.bytes());
  span.open()(0, span.rows(), bytes->data());
  return [view, bytes, size = span.row_bytes()](int64_t first, int64_t count, std::byte* out) {
    for (int64_t row = first; row < first + count; ++row) {
      int64_t start = 0;
      int64_t rest = row;
      for (size_t axis = view.shape.size() - 1; axis-- > 0; rest /= view.shape[axis])
        start += rest % view.shape[axis] * view.strides[axis];
      for (int64_t column = 0; column < view.shape.back(); ++column, out += size) {
        std::memcpy(out, &(*bytes)[(start + column * view.strides.back()) * size], size);
      }
    }
  };
}

void add_views(const std::vector<StoredTensor>& views, const Storages& storages,
               const std::shared_ptr<const File>& file, std::string_view prefix, Checkpoint::Tensors& tensors) {
  TensorBytes taken(*file, kMostUses);
  for (const StoredTensor& view : views) {
    const int64_t size = byte_size(view.type, 1);
    const auto storage = storages.find(view.storage);
    const int64_t span = storage == storages.end() || view.first < 0
                             ? -1
                             : elements_spanned(view, storage->second.size / size - view.first);
    if (span < 0) fail_damaged(file->name(), str("tensor {} lies outside its storage", printable(view.name)));
    const std::string name = str("{}{}", prefix, view.name);
    const bool plain = span == 0 || is_contiguous(view);
    const Tensor stored = add_stored_tensor(tensors, name, plain ? view.shape : Shape{span, 1}, view.type, file,
                                            storage->second.offset + view.first * size);
    if (!plain)
      tensors[name] = {view.shape, view.type, stored.origin, [view, stored] { return gathering_reader(view, stored); }};
    taken.add(tensors[name]);
  }
}

/// A zip archive of NAME/data.pkl and a member NAME/data/KEY for each storage.
void add_archive(const std::shared_ptr<const File>& file, std::string_view prefix, Checkpoint::Tensors& tensors) {
  Storages storages;
  std::string bytes;
  for (const auto& [path, extent] : pytorch::stored_members(*file)) {
    const std::string_view name = std::string_view(path).substr(path.find('/') + 1);
    if (name.starts_with("data/")) storages.emplace(name.substr(5), extent);
    if (name == "data.pkl") bytes = file->read_up_to(extent.offset, std::min(extent.size, kLargestPickle));
    if (name == "byteorder" && file->read_up_to(extent.offset, 3) == "big") {
      fail("{} is big-endian; save it again on a little-endian machine", file->name());
    }
  }
  if (bytes.empty())
    fail("{} is a zip archive, but not as torch.save writes one; unpack it, or save the model again", file->name());
  add_views(list_tensors(Pickle(bytes, file->name()), *file), storages, file, prefix, tensors);
}

/// Before PyTorch 1.6: three pickles of preamble, the weights, the storages' keys, then each storage after its length.
void add_pickle_stream(const std::shared_ptr<const File>& file, std::string_view prefix, Checkpoint::Tensors& tensors) {
  const std::string bytes = file->read_up_to(0, kLargestPickle);
  std::string_view rest = bytes;
  for (int preamble = 0; preamble < 3; ++preamble) rest = Pickle(rest, file->name()).rest();
  const Pickle weights(rest, file->name());
  const Pickle keys(weights.rest(), file->name());

  std::map<std::string_view, int64_t> element_sizes;
  for (const Object& object : weights.objects()) {
    if (object.kind != Object::persistent) continue;
    element_sizes[weights.item(object, 2, Object::string).text] =
        byte_size(storage_type(weights.item(object, 1, Object::global).text, *file), 1);
  }
  Storages storages;
  int64_t offset = std::ssize(bytes) - std::ssize(keys.rest());
  for (size_t index = 0; index < keys.root().items.size(); ++index) {
    const std::string_view key = keys.item(keys.root(), index, Object::string).text;
    int64_t count = -1;
    file->read_up_to(offset, sizeof(count)).copy(reinterpret_cast<char*>(&count), sizeof(count));
    offset += sizeof(count);
    if (count < 0 || count > file->size() || offset + count * element_sizes[key] > file->size())
      fail_truncated(*file, "before the end of its tensors");
    storages.emplace(key, Extent{offset, count * element_sizes[key]});
    offset += count * element_sizes[key];
  }
  add_views(list_tensors(weights, *file), storages, file, prefix, tensors);
}

}  // namespace

void add_state_dict(const std::filesystem::path& path, std::string_view prefix, Checkpoint::Tensors& tensors) {
  const std::shared_ptr<const File> file = open_model_file(path);
  (file->read_up_to(0, 2) == "PK" ? add_archive : add_pickle_stream)(file, prefix, tensors);
}

}  // namespace inferrel
