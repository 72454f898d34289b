#pragma once

#include <span>

#include "graph/graph.h"

namespace inferrel {

class GraphBuilder;

/// A node of the graph being built.
struct Value {
  GraphBuilder* builder = nullptr;
  int node = kNone;

  int64_t width() const;
  int axis() const;
};

/// Builds a model's graphs, one entry point after another.
class GraphBuilder {
 public:
  /// Starts an entry point and gives its input: token ids, or vectors of `width`.
  Value input(Entry entry, int64_t width = 1);
  /// Names the entry point's result. One that only writes state has none.
  void output(Value value);

  Value add(Operation operation, std::vector<int> inputs, int axis, int64_t width);
  /// The number of the state with that name, which is declared if new.
  int state(const StateSpec& spec);

  Graph& graph() { return *graph_; }
  Entry entry() const { return entry_; }
  Network& network() { return network_; }

 private:
  Network network_;
  Graph* graph_ = nullptr;
  Entry entry_{};
};

// The operations of graph/operations.h. Each checks that its inputs fit together.

/// The position of each of x's rows in its sequence.
Value positions(Value x);
Value text_numbers(Value x);
Value embed(const Matrix& table, Value ids);
Value slice(Value x, int64_t first, int64_t width);
Value slice_heads(Value x, int64_t heads, int64_t first, int64_t width);
Value concat(std::span<const Value> parts, int64_t heads = 1);
inline Value concat(std::initializer_list<Value> parts, int64_t heads = 1) { return concat(std::span(parts), heads); }
Value repeat(Value x, int64_t span, int64_t times);
Value sum_heads(Value x, int64_t heads);
Value custom(op::Custom function, std::span<const Value> inputs, int64_t width);

Value operator+(Value a, Value b);
/// A narrower `b` has a factor for each head of `a`.
Value operator*(Value a, Value b);
Value operator+(Value x, Floats row);
Value operator*(Value x, Floats row);
Value operator*(Value x, double factor);
Value operator+(Value x, double term);
inline Value operator-(Value a, Value b) { return a + b * -1.0; }
inline Value& operator+=(Value& x, Value other) { return x = x + other; }

Value activate(Value x, Activation function);
Value clamp(Value x, float lowest, float highest);
Value normalize(Value x, op::Norm norm);
Value normalize_over_time(Value x, op::NormOverTime norm);
Value normalize_response(Value x, op::ResponseNorm norm);

/// With a stack of matrices, each takes its own run of x's columns, as the heads of latent attention do.
Value product(Value x, op::Linear::Part part);
Value convolve(Value x, op::Linear::Part part, Window window);
Value depthwise_conv(Value x, op::DepthwiseConv conv);

Value route(Value logits, op::Route options);
/// `x` has a row for each of the routing's rows, or for each of its choices.
Value expert_product(Value x, op::Linear::Part part, Value routing);
Value spread(Value x, Value routing);
Value mix(Value choices, Value routing);

Value rotate(Value x, const op::RopeAngles& angles, op::Rope rope);
/// `keys` and `values` are left empty to attend to an `encoded` state, or to one that an earlier layer fills.
Value attend(op::Attention options, Value queries, Value keys = {}, Value values = {});
Value attend_in_blocks(op::BlockAttention options, Value queries, Value keys, Value values);
void remember(int state, Value keys, Value values);

struct RecurrenceInputs {
  Value queries, keys, values, decay;
  Value beta{}, probe{}, spread{};
};

// These keep their state under `name`.
Value recurrence(const std::string& name, op::Recurrence options, const RecurrenceInputs& inputs);
Value selective_scan(const std::string& name, Floats rates, Value x, Value step, Value b, Value c);
Value causal_conv(const std::string& name, Value x, Floats taps);
Value pick_keys(const std::string& name, int64_t count, Value queries, Value keys, Value weights);
Value attend_to_picks(const std::string& name, float scale, Value queries, Value keys, Value values, Value picks);

Value gather(Value x, op::Gather rows);
Value select_outputs(Value x);
Value pool(Value x, Pooling kind);

}  // namespace inferrel
