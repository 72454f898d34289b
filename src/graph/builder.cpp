#include "graph/builder.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {
namespace {

/// Sizes come from a model's settings, so a misfit is the file's fault as often as the architecture's.
void check(bool fits, std::string_view what) {
  if (!fits) fail("the model's sizes do not fit together: {}; check its configuration", what);
}

/// A node with the rows of `x`.
Value like(Value x, Operation operation, std::vector<int> inputs, int64_t width) {
  return x.builder->add(std::move(operation), std::move(inputs), x.axis(), width);
}

int axis_of(Value x, const RowAxis& axis) { return x.builder->graph().axis(axis); }

Value constant(Value x, Floats row) {
  const int64_t width = std::ssize(row);
  return x.builder->add(op::Constant{std::move(row)}, {}, axis_of(x, {RowAxis::constant}), width);
}

Value arithmetic(op::Arithmetic::Kind kind, Value a, Value b) {
  check(a.width() == b.width(), str("values of widths {} and {} meet", a.width(), b.width()));
  check(a.axis() == b.axis() || b.axis() == axis_of(b, {RowAxis::constant}), "values with different rows meet");
  return like(a, op::Arithmetic{kind}, {a.node, b.node}, a.width());
}

Value linear(Value x, op::Linear::Part part, std::optional<Window> window, int routing, int axis) {
  const int64_t width = part.matrix.outputs();
  check(part.matrix.inputs() == x.width() * (window ? window->size : 1), str("the input of {}", part.matrix.name));
  check(part.bias.empty() || std::ssize(part.bias) == part.matrix.tensor.rows(), "a bias and its matrix");
  return x.builder->add(op::Linear{{std::move(part)}, window}, {x.node, routing, kNone}, axis, width);
}

/// An existing node with this operation's type, inputs and rows, if `same` accepts it. All layers share their angles.
template <class Op>
Value find_or_add(Value x, Op operation, std::vector<int> inputs, int64_t width, auto same) {
  const std::vector<Node>& nodes = x.builder->graph().nodes;
  const auto found = std::ranges::find_if(nodes, [&](const Node& node) {
    return node.as<Op>() && node.axis == x.axis() && node.inputs == inputs && same(*node.as<Op>());
  });
  if (found != nodes.end()) return {x.builder, static_cast<int>(found - nodes.begin())};
  return like(x, std::move(operation), std::move(inputs), width);
}

}  // namespace

int64_t Value::width() const { return builder->graph().nodes[node].width; }
int Value::axis() const { return builder->graph().nodes[node].axis; }

Value GraphBuilder::input(Entry entry, int64_t width) {
  graph_ = &(network_.graphs[entry] = {});
  return add(op::Input{}, {}, graph_->axis({RowAxis::inputs}), width);
}

void GraphBuilder::output(Value value) { graph_->output = value.node; }

Value GraphBuilder::add(Operation operation, std::vector<int> inputs, int axis, int64_t width) {
  return {this, graph_->add({std::move(operation), std::move(inputs), axis, width})};
}

int GraphBuilder::state(const StateSpec& spec) {
  std::vector<StateSpec>& states = network_.states;
  const auto number = static_cast<int>(std::ranges::find(states, spec.name, &StateSpec::name) - states.begin());
  if (number == std::ssize(states)) states.push_back(spec);
  return number;
}

Value positions(Value x) {
  return find_or_add(x, op::Positions{}, {}, 1, [](op::Positions) { return true; });
}

Value embed(const Matrix& table, Value ids) {
  const Node& source = ids.builder->graph().nodes[ids.node];
  check(source.width == 1 && (source.as<op::Input>() || source.as<op::Positions>()), "a table needs ids or positions");
  Network& network = ids.builder->network();
  int64_t& limit = source.as<op::Input>() ? network.vocabulary : network.max_positions;
  limit = std::min(limit, table.outputs());
  return like(ids, op::Embed{table}, {ids.node}, table.inputs());
}

Value slice(Value x, int64_t first, int64_t width) {
  check(first >= 0 && width > 0 && first + width <= x.width(), "a slice passes the end of its value");
  return width == x.width() ? x : like(x, op::Slice{first}, {x.node}, width);
}

Value concat(std::span<const Value> parts) {
  std::vector<int> inputs;
  int64_t width = 0;
  for (const Value part : parts) {
    check(part.axis() == parts[0].axis(), "values with different rows meet");
    inputs.push_back(part.node);
    width += part.width();
  }
  return parts.size() == 1 ? parts[0] : like(parts[0], op::Concat{}, std::move(inputs), width);
}

Value operator+(Value a, Value b) { return arithmetic(op::Arithmetic::add, a, b); }
Value operator*(Value a, Value b) { return arithmetic(op::Arithmetic::multiply, a, b); }
Value operator+(Value x, Floats row) { return x + constant(x, std::move(row)); }
Value operator*(Value x, Floats row) { return x * constant(x, std::move(row)); }
Value operator*(Value x, double factor) { return factor == 1 ? x : x * Floats(x.width(), static_cast<float>(factor)); }

Value activate(Value x, Activation function) {
  return function == Activation::identity ? x : like(x, op::Activate{function}, {x.node}, x.width());
}

Value normalize(Value x, op::Norm norm) {
  check(x.width() % norm.span == 0, "a norm's span does not divide its input");
  return like(x, std::move(norm), {x.node}, x.width());
}

Value normalize_over_time(Value x, op::NormOverTime norm) { return like(x, std::move(norm), {x.node}, x.width()); }

Value product(Value x, op::Linear::Part part) { return linear(x, std::move(part), {}, kNone, x.axis()); }

Value convolve(Value x, op::Linear::Part part, Window window) {
  check(window.size > 0 && window.stride > 0, "a convolution's kernel or stride is not positive");
  const bool keeps_rows = window.stride == 1 && window.pad_before + window.pad_after == window.size - 1;
  return linear(x, std::move(part), window, kNone,
                keeps_rows ? x.axis() : axis_of(x, {RowAxis::windows, x.axis(), window}));
}

Value route(Value logits, op::Route options) {
  check(options.count <= logits.width(), "more experts are used than exist");
  return like(logits, options, {logits.node}, 2 * options.count);
}

Value expert_product(Value x, op::Linear::Part part, Value routing) {
  const int choices = axis_of(x, {.kind = RowAxis::choices, .parent = routing.axis(), .count = routing.width() / 2});
  check(x.axis() == choices || x.axis() == routing.axis(), "experts take rows that were not routed");
  return linear(x, std::move(part), {}, routing.node, choices);
}

Value mix(Value choices, Value routing) {
  return like(routing, op::Mix{}, {choices.node, routing.node}, choices.width());
}

Value rotate(Value x, const op::RopeAngles& angles, op::Rope rope) {
  const int64_t turned = 2 * std::ssize(angles.frequencies);
  check(x.width() % rope.head_width == 0 && turned <= rope.head_width, "RoPE is wider than a head");
  const Value table =
      find_or_add(x, angles, {positions(x).node}, turned, [&](const op::RopeAngles& other) { return other == angles; });
  return like(x, rope, {x.node, table.node}, x.width());
}

Value attend(op::Attention options, Value queries, Value keys, Value values) {
  check(options.heads % options.kv_heads == 0, "the key heads do not divide the query heads");
  check(queries.width() == options.heads * options.key_width, "attention's queries");
  if (keys.builder) {
    check(keys.width() == options.kv_heads * options.key_width, "attention's keys");
    check(values.width() == options.kv_heads * options.value_width, "attention's values");
  }
  const int64_t width = options.heads * options.value_width;
  return like(queries, std::move(options), {queries.node, keys.node, values.node}, width);
}

void remember(int state, Value keys, Value values) { like(keys, op::Remember{state}, {keys.node, values.node}, 0); }

Value causal_conv(const std::string& name, Value x, Floats taps) {
  const int64_t earlier = std::ssize(taps) / x.width() - 1;
  check(earlier > 0, "a causal convolution needs two taps or more");
  const int state = x.builder->state({name, StateSpec::recurrent, 1, earlier, x.width()});
  return like(x, op::CausalConv{std::move(taps), state}, {x.node}, x.width());
}

Value delta_rule(const std::string& name, int64_t key_heads, Value queries, Value keys, Value values, Value log_decay,
                 Value beta) {
  const int64_t heads = beta.width();
  check(keys.width() % key_heads == 0 && values.width() % heads == 0 && heads % key_heads == 0 &&
            queries.width() == keys.width() && log_decay.width() == heads,
        "the delta rule's heads");
  const int state =
      keys.builder->state({name, StateSpec::recurrent, heads, keys.width() / key_heads, values.width() / heads});
  return like(values, op::DeltaRule{key_heads, heads, state},
              {queries.node, keys.node, values.node, log_decay.node, beta.node}, values.width());
}

Value select_outputs(Value x) {
  return x.builder->add(op::SelectOutputs{}, {x.node}, axis_of(x, {RowAxis::outputs}), x.width());
}

Value pool(Value x, Pooling kind) {
  if (kind == Pooling::none) return x;
  return x.builder->add(op::Pool{kind}, {x.node}, axis_of(x, {RowAxis::sequences}), x.width());
}

}  // namespace inferrel
