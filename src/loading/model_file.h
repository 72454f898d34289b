#pragma once

// The checks that every format needs, since model files come from strangers and over unreliable networks.

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "loading/checkpoint.h"

namespace inferrel {

// Far beyond any real model. They bound the memory that a header can make us use.
inline constexpr int64_t kLargestHeader = int64_t{256} << 20;
inline constexpr size_t kMostKeys = 1 << 20;
inline constexpr size_t kMostValues = 1 << 23;  ///< In all of a file's lists together.
inline constexpr size_t kLongestKey = 512;
inline constexpr size_t kDeepestNesting = 32;

/// Opens a file, and fails if it is what a failed download leaves: nothing, a Git LFS pointer or a web page.
std::shared_ptr<const File> open_model_file(const std::filesystem::path& path);

/// A file of settings or of a tokenizer, without its byte-order mark.
std::string read_model_text(const std::filesystem::path& path);

[[noreturn]] void fail_damaged(std::string_view file, std::string_view fault);
[[noreturn]] void fail_truncated(const File& file, std::string_view where);

/// Text from a file as it may appear in a one-line message: shortened, and without control characters.
std::string printable(std::string_view text);

/// Whether `path`, appended to a folder, names something within that folder.
bool stays_inside(std::string_view path);

/// The path of a model's file. Fails if a symbolic link leads from there to outside both the folder and the hub's
/// cache: an archive or a clone could otherwise pass off one of the user's files as, say, its chat template.
std::filesystem::path file_in(const std::filesystem::path& folder, const std::filesystem::path& name);

/// Counts the bytes that a file's tensors take, so that a small file cannot claim to be a large model by overlap.
class TensorBytes {
 public:
  /// `uses` is how often the format may use the same bytes, as it does for tied weights.
  explicit TensorBytes(const File& file, int64_t uses = 1) : file_(file), left_(file.size() * uses) {}
  void add(const Tensor& tensor);

 private:
  const File& file_;
  int64_t left_;
};

/// Adds the tensor stored from `offset` on. Fails unless it is well formed, lies within the file and has a new name.
const Tensor& add_stored_tensor(Checkpoint::Tensors& tensors, const std::string& name, Shape shape, TensorType type,
                                std::shared_ptr<const File> file, int64_t offset);

/// The files of a model that is split into `name-00001-of-00003.ext` and so on, given any one of them.
/// A path of another form is its own only part.
std::vector<std::string> split_parts(const std::string& path);

}  // namespace inferrel
