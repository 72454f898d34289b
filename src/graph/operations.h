#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "loading/tensor.h"

// Every value in a graph is an F32 matrix: a fixed width, and as many rows as the batch gives its row axis.
// Token ids, positions and expert numbers are F32 too, which is exact up to 2^24.

namespace inferrel {

/// No node, no state.
inline constexpr int kNone = -1;

/// A small parameter, decoded. Empty means absent.
using Floats = std::vector<float>;

/// A large parameter, [outputs, inputs] or [experts, outputs, inputs]. A device packs it once for each name.
struct Matrix {
  std::string name;
  Tensor tensor;

  int64_t outputs() const { return tensor.shape[tensor.shape.size() - 2]; }
  int64_t inputs() const { return tensor.width(); }
};

enum class Activation { identity, relu, silu, gelu, gelu_tanh, sigmoid, tanh, softplus };
enum class NormKind { rms, layer, l2 };
/// In the order of GGUF's `pooling_type`.
enum class Pooling { none, mean, cls, last };

/// Which of a head's values turn together: 2i with 2i + 1, or i with i + half.
enum class RopePairs { neighbours, halves };

/// A window sliding over each sequence's rows, with rows of zeros added at its ends.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;
  bool operator==(const Window&) const = default;
};

/// The operations. Each comment starts with the inputs.
namespace op {

/// (): the batch's token ids or vectors.
struct Input {};

/// (): each row's position in its sequence.
struct Positions {};

/// (): one row, which stands for any number.
struct Constant {
  Floats values;
};

/// (ids): those rows of a table.
struct Embed {
  Matrix table;
};

/// (x): some columns, without a copy.
struct Slice {
  int64_t first;
};

/// (x, ...): side by side.
struct Concat {};

/// (a, b): element by element.
struct Arithmetic {
  enum Kind { add, multiply } kind;
};

/// (x)
struct Activate {
  Activation function;
};

/// (x): normalises each run of `span` columns. The weight and the bias have one value for each column of a run.
struct Norm {
  NormKind kind;
  int64_t span;
  float epsilon;
  Floats weight{};
  Floats bias{};
};

/// (x): gives each column mean 0 and variance 1 over a sequence's rows.
struct NormOverTime {
  float epsilon;
  Floats weight{};
  Floats bias{};
};

/// (x, routing or none, residual or none): x times the transpose of each part's matrix, the results side by side.
/// With routing, the result has a row for each choice, made by the chosen expert.
struct Linear {
  struct Part {
    Matrix matrix;
    Floats bias{};
  };
  enum Inputs { x, routing, residual };

  std::vector<Part> parts;
  std::optional<Window> window{};  ///< A convolution: the product takes a window's rows, laid end to end.
  // What the passes fuse in:
  std::optional<Norm> norm{};  ///< Applied to x first.
  Activation activation = Activation::identity;
  bool gated = false;  ///< The result is activation(first part) * second part.
};

/// (logits): softmax, then the `count` largest. The result holds their numbers, then their weights.
struct Route {
  int64_t count;
  bool renormalize;
};

/// (a row for each choice, routing): the weighted sum of each row's choices.
struct Mix {};

/// (positions): magnitude * cos(position * frequency) for each frequency, then the sines.
struct RopeAngles {
  Floats frequencies;
  float magnitude;
  bool operator==(const RopeAngles&) const = default;
};

/// (x, angles): turns the leading pairs of each head.
struct Rope {
  int64_t head_width;
  RopePairs pairs;
};

/// (queries, keys, values): adds the keys and values to `state`, and attends to all that it holds. Without a state it
/// attends within the batch; without keys and values, to what Remember left.
struct Attention {
  int64_t heads;
  int64_t kv_heads;
  int64_t key_width;
  int64_t value_width;
  float scale;
  bool causal = true;
  int64_t window = 0;  ///< If not 0, a key must be less than this far from the query.
  /// [heads, 2 * reach + 1], added to scores by the key's position less the query's, clamped to the reach.
  Floats distance_bias{};
  int state = kNone;
};

/// (keys, values): writes them to a state, for another entry point to attend to.
struct Remember {
  int state;
};

/// (x): a convolution of each column with its own taps, over this row and earlier ones, which `state` keeps.
struct CausalConv {
  Floats taps;  ///< [size, width], the last for the present row.
  int state;
};

/// (queries, keys, values, log of decay, beta): the gated delta rule. Value head h uses key head h % key_heads.
struct DeltaRule {
  int64_t key_heads;
  int64_t value_heads;
  int state;
};

/// (x): the rows whose results the batch asks for.
struct SelectOutputs {};

/// (x): one row for each sequence.
struct Pool {
  Pooling kind;
};

}  // namespace op

using Operation =
    std::variant<op::Input, op::Positions, op::Constant, op::Embed, op::Slice, op::Concat, op::Arithmetic, op::Activate,
                 op::Norm, op::NormOverTime, op::Linear, op::Route, op::Mix, op::RopeAngles, op::Rope, op::Attention,
                 op::Remember, op::CausalConv, op::DeltaRule, op::SelectOutputs, op::Pool>;

}  // namespace inferrel
