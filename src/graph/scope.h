#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/operations.h"
#include "loading/checkpoint.h"
#include "loading/quantization.h"

namespace inferrel {

/// Ids and positions travel as F32, which holds integers up to here.
inline constexpr int64_t kLargestSize = 1 << 24;
inline constexpr int64_t kMostLayers = 4096;
/// For the number of heads and for their width, which size tables before any tensor bears them out.
inline constexpr int64_t kLargestHeadSize = 1 << 16;

/// A tensor in the shape and type that its architecture took it in, which tells a converter how to store it.
struct TensorUse {
  Tensor tensor;
  bool is_matrix = false;  ///< Taken by Scope::matrix.
};
using TensorUses = std::map<std::string, TensorUse>;

/// Holds a checkpoint, in GGUF's vocabulary, to what its architecture asks of it: every tensor asked for is there in
/// the stated shape, and every tensor there was asked for or skipped on purpose.
struct Contract {
  const Checkpoint& checkpoint;
  std::string architecture;
  std::optional<Quantization> quantization{};
  /// What the model's own files would call a tensor, for messages.
  std::function<std::string(std::string)> stored_name = std::identity();
  std::set<std::string_view> settled{};
  TensorUses uses{};

  /// Fails if a tensor is left over.
  void close() const;
};

/// The value of a setting that must be positive, and small enough to multiply by another.
int64_t checked_size(std::string_view key, int64_t value, int64_t most = kLargestSize);

/// The value of a setting that must be finite, even as F32.
double checked_number(std::string_view key, double value);

/// Fails unless the tensor has that shape, extents of 1 aside.
void expect_shape(const Tensor& tensor, const Shape& shape);

/// A place in a model, such as `blk.3.attn_q`: its tensors, and the settings that hold there.
class Scope {
 public:
  explicit Scope(Contract& contract) : contract_(&contract) {}

  Scope root() const { return Scope(*contract_); }
  Scope operator[](std::string_view child) const;
  /// A model within this one. Its name goes before the keys of its settings too.
  Scope tower(std::string_view child) const;
  /// `blk.0`, `blk.1` and so on.
  std::vector<Scope> layers(int64_t count) const;
  /// As many as a setting says.
  std::vector<Scope> layers(std::string_view key = "block_count", std::optional<int64_t> fallback = {}) const {
    return layers(size(key, fallback, kMostLayers));
  }
  /// The same place, where a bias is no longer optional.
  Scope with_biases() const;

  const std::string& name() const { return name_; }
  int64_t layer() const { return layer_; }

  // Settings. A key is looked up after the architecture's name, then after "inferrel.", which holds what GGUF has no
  // key for. A list gives its entry for this layer.

  bool has_setting(std::string_view key) const;
  bool has_list(std::string_view key) const;
  int64_t size(std::string_view key, std::optional<int64_t> fallback = {}, int64_t most = kLargestSize) const;
  /// A size that divides `whole`, which `what` describes for the message.
  int64_t divisor(std::string_view key, int64_t whole, std::string_view what,
                  std::optional<int64_t> fallback = {}) const;
  int64_t integer(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// Finite, even as F32.
  double number(std::string_view key, std::optional<double> fallback = {}) const;
  /// A number above 0.
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  /// A number that may be infinite, where that means no limit.
  double bound(std::string_view key, std::optional<double> fallback = {}) const;
  bool flag(std::string_view key, std::optional<bool> fallback = {}) const;
  std::string string(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  /// For layers that take a period: whether a list marks this layer, or else it is not the last of its period.
  bool in_pattern(std::string_view list_key, std::string_view period_key, int64_t period) const;

  // Tensors. `leaf` is the last part of the name; it may be empty.

  bool has(std::string_view leaf = "weight") const;
  /// The first extent of the weight, for the few sizes that only a tensor states.
  int64_t first_extent() const;
  Tensor tensor(const Shape& shape, std::string_view leaf = "weight") const;
  Floats floats(const Shape& shape, std::string_view leaf = "weight") const { return tensor(shape, leaf).floats(); }
  /// Empty if there is none.
  Floats bias(const Shape& shape) const;
  /// Quantized if the user asked for that.
  Matrix matrix(const Shape& shape) const;
  /// In its stored type whatever the user asked, for matrices that are small and sensitive.
  Matrix exact_matrix(const Shape& shape) const;
  /// Declares every tensor here and below unused on purpose.
  void skip() const;

 private:
  std::string full_name(std::string_view leaf) const;
  std::string full_key(std::string_view key) const;
  const Tensor& find(std::string_view leaf) const;

  Contract* contract_;
  std::string name_;
  std::string key_prefix_;
  int64_t layer_ = 0;
  int64_t layers_ = 1;
  bool needs_biases_ = false;
};

}  // namespace inferrel
