#include "loading/gguf_loader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "loading/model_file.h"

namespace inferrel {
namespace {

namespace fs = std::filesystem;

/// Reads a header from front to back. Memory grows with the bytes that arrive, never with a count that is claimed.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {}

  int64_t position() const { return position_; }

  /// Valid until the next call.
  std::string_view bytes(uint64_t count) {
    if (count > unread_.size()) refill(count);
    const std::string_view taken = unread_.substr(0, count);
    unread_.remove_prefix(count);
    position_ += count;
    return taken;
  }

  template <class T>
  T read() {
    if constexpr (std::is_same_v<T, std::string>) {
      return std::string(bytes(read<uint64_t>()));
    } else if constexpr (std::is_same_v<T, bool>) {
      return read<uint8_t>() != 0;
    } else {
      T value;
      const std::string_view stored = bytes(sizeof(T));
      std::memcpy(&value, stored.data(), stored.size());
      return value;
    }
  }

 private:
  void refill(uint64_t count) {
    if (std::cmp_greater(count, file_.size() - position_)) fail_truncated(file_, "inside its header");
    if (std::cmp_greater(position_ + count, kLargestHeader)) fail_damaged(file_.name(), "its header is too large");
    buffer_ = file_.read_up_to(position_, std::max<int64_t>(count, 1 << 16));
    unread_ = buffer_;
  }

  const File& file_;
  int64_t position_ = 0;
  std::string buffer_;
  std::string_view unread_;
};

/// One file. Constructing it reads the metadata, which says whether there are others.
class Part {
 public:
  explicit Part(const fs::path& path, GgufKeys* stored = nullptr) : file_(open_model_file(path)), cursor_(*file_) {
    if (cursor_.bytes(kGgufMagic.size()) != kGgufMagic) fail_damaged(file_->name(), "it does not start with GGUF");
    check_version(cursor_.read<uint32_t>());
    tensor_count_ = cursor_.read<uint64_t>();
    for (auto keys = cursor_.read<uint64_t>(); keys > 0; --keys) {
      const auto key = cursor_.read<std::string>();
      const int64_t start = cursor_.position();
      read_value(key, cursor_.read<GgufType>());
      if (stored && !is_split_key(key)) (*stored)[key] = file_->read_up_to(start, cursor_.position() - start);
    }
  }

  int64_t integer(std::string_view key, int64_t fallback) const {
    const Metadata::Value* value = (is_split_key(key) ? split_ : metadata_).find(key);
    if (value && !std::holds_alternative<int64_t>(*value))
      fail_damaged(file_->name(), str("{} is not an integer", key));
    return value ? std::get<int64_t>(*value) : fallback;
  }

  /// Reads the rest of the header. Only the first part's metadata describes the model.
  void add_to(Checkpoint& checkpoint, bool is_first) {
    const std::vector<Entry> entries = read_tensor_entries();
    const int64_t alignment = integer("general.alignment", 32);
    if (alignment > (1 << 30) || !std::has_single_bit<uint64_t>(std::max<int64_t>(alignment, 0))) {
      fail_damaged(file_->name(), str("general.alignment is {}, not a small power of two", alignment));
    }
    const int64_t data_start = round_up(cursor_.position(), alignment);
    TensorBytes taken(*file_);
    for (const Entry& entry : entries) {
      if (entry.offset % alignment != 0) {
        fail_damaged(file_->name(), str("tensor {} is not aligned", printable(entry.name)));
      }
      // An offset past the end stays there, without overflowing.
      const int64_t offset = data_start + std::min<uint64_t>(entry.offset, file_->size());
      taken.add(add_stored_tensor(checkpoint.tensors, entry.name, entry.shape, entry.type, file_, offset));
    }
    if (is_first) checkpoint.metadata = std::move(metadata_);
  }

 private:
  struct Entry {
    std::string name;
    Shape shape;
    TensorType type;
    uint64_t offset;
  };

  static bool is_split_key(std::string_view key) { return key.starts_with("split."); }

  void check_version(uint32_t version) const {
    if (version == 2 || version == 3) return;
    if (version != 0 && (version & 0xFFFFFF) == 0) {
      fail("{} is big-endian GGUF, which is not supported; convert it with gguf-convert-endian", file_->name());
    }
    fail("{} is GGUF version {}, and only 2 and 3 are supported; get another conversion of the model", file_->name(),
         version);
  }

  /// Calls visit(stored, held) with the types in which the file and Metadata keep a value that is not an array.
  void with_types(const std::string& key, GgufType type, const auto& visit) const {
    switch (type) {
      case GgufType::u8: return visit(uint8_t{}, int64_t{});
      case GgufType::i8: return visit(int8_t{}, int64_t{});
      case GgufType::u16: return visit(uint16_t{}, int64_t{});
      case GgufType::i16: return visit(int16_t{}, int64_t{});
      case GgufType::u32: return visit(uint32_t{}, int64_t{});
      case GgufType::i32: return visit(int32_t{}, int64_t{});
      case GgufType::u64:
      case GgufType::i64: return visit(int64_t{}, int64_t{});
      case GgufType::f32: return visit(float{}, double{});
      case GgufType::f64: return visit(double{}, double{});
      case GgufType::boolean: return visit(bool{}, bool{});
      case GgufType::string: return visit(std::string{}, std::string{});
      default: fail_damaged(file_->name(), str("key {} has an unknown type", printable(key)));
    }
  }

  void read_value(const std::string& key, GgufType type, size_t depth = 0) {
    if (key.size() > kLongestKey || depth > kDeepestNesting || ++values_read_ > kMostKeys) {
      fail_damaged(file_->name(), "its keys are too many, too long or too deeply nested");
    }
    if (type != GgufType::array) {
      return with_types(key, type, [&]<class Stored, class Held>(const Stored&, const Held&) {
        set(key, Held{cursor_.read<Stored>()});
      });
    }
    const auto item_type = cursor_.read<GgufType>();
    const auto count = cursor_.read<uint64_t>();
    if (item_type == GgufType::array) {
      for (uint64_t i = 0; i < count; ++i) read_value(str("{}.{}", key, i), item_type, depth + 1);
      return;
    }
    with_types(key, item_type, [&]<class Stored, class Held>(const Stored&, const Held&) {
      std::vector<std::conditional_t<std::is_same_v<Held, bool>, int64_t, Held>> items;
      while (items.size() < count) {
        if (++items_read_ > kMostValues) fail_damaged(file_->name(), "its lists are too long");
        items.push_back(cursor_.read<Stored>());
      }
      set(key, std::move(items));
    });
  }

  void set(const std::string& key, Metadata::Value value) {
    Metadata& metadata = is_split_key(key) ? split_ : metadata_;
    if (metadata.contains(key)) fail_damaged(file_->name(), str("key {} appears twice", printable(key)));
    metadata.set(key, std::move(value));
  }

  std::vector<Entry> read_tensor_entries() {
    constexpr uint32_t kMostAxes = 8;
    if (tensor_count_ > kMostKeys) fail_damaged(file_->name(), str("it claims {} tensors", tensor_count_));
    std::vector<Entry> entries;
    while (entries.size() < tensor_count_) {
      Entry& entry = entries.emplace_back();
      entry.name = cursor_.read<std::string>();
      const auto axes = cursor_.read<uint32_t>();
      if (axes > kMostAxes) fail_damaged(file_->name(), str("tensor {} has {} axes", printable(entry.name), axes));
      for (uint32_t axis = 0; axis < axes; ++axis) entry.shape.insert(entry.shape.begin(), cursor_.read<int64_t>());
      const auto type = cursor_.read<uint32_t>();
      entry.type = static_cast<TensorType>(type);
      if (type >= kFirstTypeOutsideGguf || std::ranges::count(all_types(), entry.type, &TypeInfo::type) == 0) {
        fail("{} stores tensor {} in the unknown type {}; use another quantization of the model, such as Q4_K_M",
             file_->name(), printable(entry.name), type);
      }
      entry.offset = cursor_.read<uint64_t>();
    }
    return entries;
  }

  std::shared_ptr<const File> file_;
  Cursor cursor_;
  uint64_t tensor_count_ = 0;
  size_t values_read_ = 0;
  size_t items_read_ = 0;
  Metadata metadata_;
  Metadata split_;  ///< Keys about this file, not about the model.
};

Checkpoint load_split(const fs::path& path, int64_t count) {
  const std::vector<std::string> paths = split_parts(path.string());
  if (std::ssize(paths) != count) {
    fail("{} is one of {} parts; keep them in one folder, named like model-00001-of-{:05}.gguf", path.string(), count,
         count);
  }
  Checkpoint checkpoint;
  checkpoint.path = paths.front();
  int64_t expected_tensors = 0;
  for (int64_t index = 0; index < count; ++index) {
    if (!fs::exists(paths[index])) {
      fail("{} is missing: the model has {} parts; download that part too", paths[index], count);
    }
    // Parts lie side by side, even if the user has named a link to one.
    const fs::path home = fs::canonical(path).parent_path();
    Part part(fs::canonical(paths[index]).parent_path() == home
                  ? fs::path(paths[index])
                  : file_in(path.parent_path(), fs::path(paths[index]).filename()));
    if (index == 0) expected_tensors = part.integer("split.tensors.count", 0);
    if (part.integer("split.no", -1) != index || part.integer("split.count", 0) != count) {
      fail_damaged(paths[index], str("it is not part {} of {}", index + 1, count));
    }
    part.add_to(checkpoint, index == 0);
  }
  if (expected_tensors > 0 && std::ssize(checkpoint.tensors) != expected_tensors) {
    fail("{} and its other parts hold {} tensors, not {}; download all parts from one source", paths.front(),
         checkpoint.tensors.size(), expected_tensors);
  }
  return checkpoint;
}

}  // namespace

GgufKeys read_gguf_keys(const fs::path& path) {
  GgufKeys keys;
  const Part part(path, &keys);
  return keys;
}

bool GgufLoader::accepts(const fs::path& path) const {
  if (!fs::is_regular_file(path)) return false;
  // A file cut within the magic is ours to report.
  const std::string start = File(path).read_up_to(0, kGgufMagic.size());
  return kGgufMagic.starts_with(start);
}

Checkpoint GgufLoader::load(const fs::path& path) const {
  Part part(path);
  if (const int64_t count = part.integer("split.count", 1); count > 1) return load_split(path, count);
  Checkpoint checkpoint;
  checkpoint.path = path;
  part.add_to(checkpoint, true);
  return checkpoint;
}

}  // namespace inferrel
