#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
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
  /// Unless the precision is F32, a device with matrix units may round this and its input to their types.
  bool rounds = false;

  int64_t outputs() const { return tensor.shape[tensor.shape.size() - 2]; }
  int64_t inputs() const { return tensor.width(); }
};

enum class Activation { identity, relu, silu, gelu, gelu_tanh, sigmoid, tanh, softplus, relu_squared, exp, log, floor };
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
  /// If not 0, the rows are an image with this many in each line, and the window is a square that slides both ways.
  /// Its places, and the rows within it, go line by line too.
  int64_t across = 0;

  /// How often it fits along `length`, in one direction.
  int64_t places(int64_t length) const {
    const int64_t slack = pad_before + length + pad_after - size;
    return length == 0 || slack < 0 ? 0 : slack / stride + 1;
  }
  int64_t taps() const { return across == 0 ? size : size * size; }
  bool operator==(const Window&) const = default;
};

/// The operations. Each comment starts with the inputs.
namespace op {

/// (): the batch's token ids or vectors.
struct Input {};

/// (): each row's position in its sequence.
struct Positions {};

/// (): 1 for the tokens of the second text of a pair, else 0.
struct TextNumbers {};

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

/// (x): the same columns of each of `heads` equal runs.
struct SliceHeads {
  int64_t heads;
  int64_t first;
};

/// (x, ...): side by side, within each of `heads` equal runs.
struct Concat {
  int64_t heads = 1;
};

/// (x): each run of `span` columns, as many times in a row as fill the result.
struct Repeat {
  int64_t span;
};

/// (x): the sums of equal runs of columns, one for each column of the result.
struct SumHeads {};

/// (x)
struct Clamp {
  float lowest;
  float highest;
};

/// (x, ...): a plugin's own function of each row, run on the CPU by any thread.
struct Custom {
  std::function<void(std::span<const std::span<const float>> inputs, std::span<float> out)> function;
};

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

/// (x): gives each run of `span` columns mean 0 and variance 1 over a sequence's rows. The weight and the bias have a
/// value for every column.
struct NormOverTime {
  static constexpr int64_t kWidestSpan = 64;

  float epsilon;
  Floats weight{};
  Floats bias{};
  int64_t span = 1;
  Activation activation = Activation::identity;  ///< Of the result. The passes fuse it in.
};

/// (x): x * (1 + weight * g / (the mean of g + epsilon)) + bias, where g has each column's length over a sequence's
/// rows. The weight and the bias have a value for every column.
struct ResponseNorm {
  float epsilon;
  Floats weight;
  Floats bias;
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
  /// If not 1, x and the result are that many equal runs of columns, each with its own matrix of the one part's stack.
  int64_t groups = 1;
  // What the passes fuse in:
  std::optional<Norm> norm{};  ///< Applied to x first.
  Activation activation = Activation::identity;
  bool gated = false;  ///< The result is activation(first part) * second part.
  float scale = 1;     ///< Multiplies that, before the residual is added.
};

/// (logits): scores the experts and picks the `count` best. The result holds their numbers, then their weights.
struct Route {
  enum Scoring {
    softmax,
    sigmoid,
    sparse_mixer,  ///< Each pick gets its softmax among the rest that are within `margin` of it, relatively.
  };

  int64_t count;
  bool renormalize;  ///< Whether the weights are made to sum to 1, before `scale`.
  Scoring scoring = softmax;
  float scale = 1;
  Floats selection_bias{};  ///< Added to the scores for picking, but not for weighing.
  /// Picks come only from the best `groups_used` of `groups` equal runs, judged by their `group_members` best.
  int64_t groups = 1;
  int64_t groups_used = 1;
  int64_t group_members = 1;
  float margin = 0;
};

/// (x, routing): a row for each choice, scaled by its weight.
struct Spread {};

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
/// attends within the batch; without keys and values, to what Remember or an earlier layer left.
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
  int64_t chunk = 0;    ///< If not 0, a key must be in the query's run of this many positions.
  float soft_cap = 0;   ///< If not 0, scaled scores become soft_cap * tanh(score / soft_cap).
  Floats slopes{};      ///< ALiBi: what each head takes off a score for each position of distance.
  Floats sinks{};       ///< For each head, one more score, which has no value.
  bool rounds = false;  ///< As Matrix::rounds, for the operands of both products.
};

/// (queries, keys, weights): adds the keys, of one head, to `state`, and scores each key so far by the sum over the
/// query's heads of weight * relu(query . key). The result has the positions of the best, in rising order, and ends
/// with -1s while there are fewer keys than it has columns. Of equal scores the earlier wins.
struct PickKeys {
  int state;
};

/// (queries, keys, values, picks): adds the keys and values, of one head, to `state`. Each query attends to the
/// positions that PickKeys gave it.
struct PickedAttention {
  float scale;
  int state;
};

/// (queries, keys, values): each run of `size` rows of a sequence attends to itself. The last may be shorter.
struct BlockAttention {
  static constexpr float kApart = -100;

  int64_t heads;
  int64_t size;
  float scale;
  Floats bias;  ///< [heads, query, key], added to the scaled scores.
  /// If not empty, a number for each row of a sequence, repeated as needed. Where two differ, kApart is added too.
  std::vector<int32_t> regions{};
  bool rounds = false;  ///< As Matrix::rounds, for the operands of both products.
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

/// (x): the same without state, over a window with a stride of 1 that keeps the number of rows.
struct DepthwiseConv {
  Floats taps;
  int64_t pad_before;
};

/// (queries, keys, values, decay, beta or none, probe or none, spread or none): linear attention in all its forms.
/// Each value head h has a matrix S, and uses key head h % key_heads. For each token,
///
///     S = diag(decay) S + keys' values
///     S = diag(decay) S + keys' beta (values - keys diag(decay) S)        with beta: the gated delta rule
///     S = diag(decay) S + keys' values + spread' (probe S)                with a probe
///
/// and the result is queries S. The decay has one column for each value head, or one for each row of its matrix, as
/// the probe and the spread have.
struct Recurrence {
  int64_t key_heads;
  int64_t value_heads;
  bool reads_first = false;  ///< The result is taken before the token changes S.
  int state = kNone;
};

/// (x, step, B, C): a selective scan. Each column c has a state h[n] = exp(step[c] rates[n][c]) h[n] + step[c] B[n]
/// x[c], and gives the sum of C[n] h[n].
struct SelectiveScan {
  Floats rates;  ///< [B's width, x's width], none positive.
  int state;
};

/// (x): reorders each run of order.size() rows of a sequence, so that its row i is the old row order[i], or zeros if
/// the sequence ends before that. Each `joined` rows are then laid side by side as one.
struct Gather {
  std::vector<int32_t> order;
  int64_t joined = 1;
};

/// (x): the rows whose results the batch asks for.
struct SelectOutputs {};

/// (x): one row for each sequence.
struct Pool {
  Pooling kind;
};

}  // namespace op

using Operation =
    std::variant<op::Input, op::Positions, op::TextNumbers, op::Constant, op::Embed, op::Slice, op::SliceHeads,
                 op::Concat, op::Repeat, op::SumHeads, op::Clamp, op::Custom, op::Arithmetic, op::Activate, op::Norm,
                 op::NormOverTime, op::Linear, op::Route, op::Spread, op::Mix, op::RopeAngles, op::Rope, op::Attention,
                 op::Remember, op::CausalConv, op::DepthwiseConv, op::Recurrence, op::SelectiveScan, op::SelectOutputs,
                 op::Pool, op::Gather, op::BlockAttention, op::ResponseNorm, op::PickKeys, op::PickedAttention>;

}  // namespace inferrel
