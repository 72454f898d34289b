#include "graph/builder.h"

#include <algorithm>
#include <array>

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
  const int64_t groups = routing == kNone ? part.matrix.tensor.rows() / part.matrix.outputs() : 1;
  const int64_t width = groups * part.matrix.outputs();
  check(x.width() % groups == 0 && groups * part.matrix.inputs() == x.width() * (window ? window->taps() : 1),
        str("the input of {}", part.matrix.name));
  check(part.bias.empty() || std::ssize(part.bias) == part.matrix.tensor.rows(), "a bias and its matrix");
  return x.builder->add(op::Linear{{std::move(part)}, window, groups}, {x.node, routing, kNone}, axis, width);
}

std::vector<int> nodes_of(std::span<const Value> values) {
  std::vector<int> nodes;
  for (const Value value : values) {
    check(!value.builder || value.axis() == values[0].axis(), "values with different rows meet");
    nodes.push_back(value.node);
  }
  return nodes;
}

int choices_axis(Value routing) {
  return axis_of(routing, {.kind = RowAxis::choices, .parent = routing.axis(), .count = routing.width() / 2});
}

int recurrent_state(Value x, const std::string& name, int64_t heads, int64_t rows, int64_t columns) {
  return x.builder->state({name, StateSpec::recurrent, heads, rows, columns});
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
  entry_ = entry;
  return add(op::Input{}, {}, graph_->axis({RowAxis::inputs}), width);
}

void GraphBuilder::output(Value value) { graph_->output = value.node; }

Value GraphBuilder::add(Operation operation, std::vector<int> inputs, int axis, int64_t width) {
  check(width > 0 || std::holds_alternative<op::Remember>(operation), "a value has no columns");
  return {this, graph_->add({std::move(operation), std::move(inputs), axis, width})};
}

int GraphBuilder::state(const StateSpec& spec) {
  if (entry_ != Entry::decode && entry_ != Entry::encode) {
    fail("{} keeps a state, so this model can only generate; embed or score with another", spec.name);
  }
  std::vector<StateSpec>& states = network_.states;
  const auto number = static_cast<int>(std::ranges::find(states, spec.name, &StateSpec::name) - states.begin());
  if (number == std::ssize(states)) states.push_back(spec);
  return number;
}

Value positions(Value x) {
  return find_or_add(x, op::Positions{}, {}, 1, [](op::Positions) { return true; });
}

Value text_numbers(Value x) { return like(x, op::TextNumbers{}, {}, 1); }

Value embed(const Matrix& table, Value ids) {
  const Node& source = ids.builder->graph().nodes[ids.node];
  if (source.as<op::TextNumbers>()) {
    check(table.outputs() >= 2, "a pair of texts needs two token types");
  } else {
    check(source.width == 1 && (source.as<op::Input>() || source.as<op::Positions>()),
          "a table needs ids or positions");
    Network& network = ids.builder->network();
    int64_t& limit = source.as<op::Input>() ? network.vocabulary : network.max_positions;
    limit = std::min(limit, table.outputs());
  }
  return like(ids, op::Embed{table}, {ids.node}, table.inputs());
}

Value slice(Value x, int64_t first, int64_t width) {
  check(first >= 0 && width > 0 && first + width <= x.width(), "a slice passes the end of its value");
  return width == x.width() ? x : like(x, op::Slice{first}, {x.node}, width);
}

Value slice_heads(Value x, int64_t heads, int64_t first, int64_t width) {
  check(x.width() % heads == 0 && first >= 0 && width > 0 && first + width <= x.width() / heads,
        "a slice passes the end of its head");
  return like(x, op::SliceHeads{heads, first}, {x.node}, heads * width);
}

Value concat(std::span<const Value> parts, int64_t heads) {
  int64_t width = 0;
  for (const Value part : parts) {
    check(part.width() % heads == 0, "a value does not divide into its heads");
    width += part.width();
  }
  return parts.size() == 1 ? parts[0] : like(parts[0], op::Concat{heads}, nodes_of(parts), width);
}

Value repeat(Value x, int64_t span, int64_t times) {
  check(x.width() % span == 0 && times > 0, "a value does not divide into its heads");
  return times == 1 ? x : like(x, op::Repeat{span}, {x.node}, x.width() * times);
}

Value sum_heads(Value x, int64_t heads) {
  check(x.width() % heads == 0, "a value does not divide into its heads");
  return like(x, op::SumHeads{}, {x.node}, heads);
}

Value custom(op::Custom function, std::span<const Value> inputs, int64_t width) {
  return like(inputs[0], std::move(function), nodes_of(inputs), width);
}

Value operator+(Value a, Value b) { return arithmetic(op::Arithmetic::add, a, b); }
Value operator*(Value a, Value b) {
  return arithmetic(op::Arithmetic::multiply, a, b.width() < a.width() ? repeat(b, 1, a.width() / b.width()) : b);
}
Value operator+(Value x, Floats row) { return x + constant(x, std::move(row)); }
Value operator*(Value x, Floats row) { return arithmetic(op::Arithmetic::multiply, x, constant(x, std::move(row))); }
Value operator+(Value x, double term) { return x + Floats(x.width(), static_cast<float>(term)); }
Value operator*(Value x, double factor) { return factor == 1 ? x : x * Floats(x.width(), static_cast<float>(factor)); }

Value activate(Value x, Activation function) {
  return function == Activation::identity ? x : like(x, op::Activate{function}, {x.node}, x.width());
}

Value clamp(Value x, float lowest, float highest) { return like(x, op::Clamp{lowest, highest}, {x.node}, x.width()); }

Value normalize(Value x, op::Norm norm) {
  check(norm.epsilon >= 0, "a norm's epsilon is negative");
  check(x.width() % norm.span == 0, "a norm's span does not divide its input");
  return like(x, std::move(norm), {x.node}, x.width());
}

Value normalize_over_time(Value x, op::NormOverTime norm) {
  check(x.width() % norm.span == 0 && norm.span <= op::NormOverTime::kWidestSpan, "a norm's groups");
  return like(x, std::move(norm), {x.node}, x.width());
}

Value normalize_response(Value x, op::ResponseNorm norm) {
  check(std::ssize(norm.weight) == x.width() && std::ssize(norm.bias) == x.width(), "a response norm's weights");
  return like(x, std::move(norm), {x.node}, x.width());
}

Value product(Value x, op::Linear::Part part) { return linear(x, std::move(part), {}, kNone, x.axis()); }

Value convolve(Value x, op::Linear::Part part, Window window) {
  check(window.size > 0 && window.stride > 0, "a convolution's kernel or stride is not positive");
  const bool keeps_rows =
      window.across == 0 && window.stride == 1 && window.pad_before + window.pad_after == window.size - 1;
  return linear(x, std::move(part), window, kNone,
                keeps_rows ? x.axis() : axis_of(x, {RowAxis::windows, x.axis(), window}));
}

Value depthwise_conv(Value x, op::DepthwiseConv conv) {
  check(conv.pad_before >= 0 && conv.pad_before < std::ssize(conv.taps) / x.width(), "a convolution's padding");
  return like(x, std::move(conv), {x.node}, x.width());
}

Value route(Value logits, op::Route options) {
  const int64_t members = logits.width() / options.groups;
  check(
      logits.width() % options.groups == 0 && options.groups_used <= options.groups && options.group_members <= members,
      "the experts do not divide into their groups");
  check(options.count <= options.groups_used * members, "more experts are used than exist");
  check(options.selection_bias.empty() || std::ssize(options.selection_bias) == logits.width(), "the experts' bias");
  const int64_t width = 2 * options.count;
  return like(logits, std::move(options), {logits.node}, width);
}

Value expert_product(Value x, op::Linear::Part part, Value routing) {
  const int choices = choices_axis(routing);
  check(x.axis() == choices || x.axis() == routing.axis(), "experts take rows that were not routed");
  return linear(x, std::move(part), {}, routing.node, choices);
}

Value spread(Value x, Value routing) {
  return x.builder->add(op::Spread{}, nodes_of(std::array{x, routing}), choices_axis(routing), x.width());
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
  for (const Floats* per_head : {&options.slopes, &options.sinks}) {
    check(per_head->empty() || std::ssize(*per_head) == options.heads, "attention's slopes or sinks");
  }
  if (options.state != kNone) {
    const StateSpec& state = queries.builder->network().states[options.state];
    const int64_t reach = options.window ? options.window : options.chunk;
    check(state.heads == options.kv_heads && state.key_width == options.key_width &&
              state.value_width == options.value_width && (state.window == 0 || (reach > 0 && reach <= state.window)),
          "attention and the state that it reads");
  }
  check(keys.builder || options.state != kNone, "attention has no keys");
  if (keys.builder) {
    check(keys.width() == options.kv_heads * options.key_width, "attention's keys");
    check(values.width() == options.kv_heads * options.value_width, "attention's values");
  }
  const int64_t width = options.heads * options.value_width;
  return like(queries, std::move(options), {queries.node, keys.node, values.node}, width);
}

Value attend_in_blocks(op::BlockAttention options, Value queries, Value keys, Value values) {
  check(queries.width() % options.heads == 0 && keys.width() == queries.width() && values.width() == queries.width(),
        "a value does not divide into its heads");
  check(std::ssize(options.bias) == options.heads * options.size * options.size &&
            std::ssize(options.regions) % options.size == 0,
        "the bias or the regions of attention's blocks");
  return like(queries, std::move(options), nodes_of(std::array{queries, keys, values}), queries.width());
}

void remember(int state, Value keys, Value values) { like(keys, op::Remember{state}, {keys.node, values.node}, 0); }

Value causal_conv(const std::string& name, Value x, Floats taps) {
  const int64_t earlier = std::ssize(taps) / x.width() - 1;
  check(earlier > 0, "a causal convolution needs two taps or more");
  const int state = recurrent_state(x, name, 1, earlier, x.width());
  return like(x, op::CausalConv{std::move(taps), state}, {x.node}, x.width());
}

Value pick_keys(const std::string& name, int64_t count, Value queries, Value keys, Value weights) {
  check(count > 0 && queries.width() == weights.width() * keys.width(), "the heads that pick keys");
  const int state = keys.builder->state({name, StateSpec::history, 1, keys.width(), 0});
  return like(queries, op::PickKeys{state}, nodes_of(std::array{queries, keys, weights}), count);
}

Value attend_to_picks(const std::string& name, float scale, Value queries, Value keys, Value values, Value picks) {
  check(queries.width() % keys.width() == 0, "attention's queries");
  check(picks.builder->graph().nodes[picks.node].as<op::PickKeys>() != nullptr, "attention's picks");
  const int state = keys.builder->state({name, StateSpec::history, 1, keys.width(), values.width()});
  return like(queries, op::PickedAttention{scale, state}, nodes_of(std::array{queries, keys, values, picks}),
              queries.width() / keys.width() * values.width());
}

Value recurrence(const std::string& name, op::Recurrence options, const RecurrenceInputs& inputs) {
  const auto& [queries, keys, values, decay, beta, probe, spread] = inputs;
  const int64_t heads = options.value_heads;
  const int64_t key_width = keys.width() / options.key_heads;
  check(keys.width() % options.key_heads == 0 && values.width() % heads == 0 && heads % options.key_heads == 0 &&
            queries.width() == keys.width() && (decay.width() == heads || decay.width() == heads * key_width),
        "a recurrence's heads");
  check(!beta.builder || (beta.width() == heads && !probe.builder), "a recurrence's beta");
  check(!probe.builder || (spread.builder && probe.width() == heads * key_width && spread.width() == probe.width()),
        "a recurrence's probe");
  options.state = recurrent_state(keys, name, heads, key_width, values.width() / heads);
  return like(values, options, nodes_of(std::array{queries, keys, values, decay, beta, probe, spread}), values.width());
}

Value selective_scan(const std::string& name, Floats rates, Value x, Value step, Value b, Value c) {
  check(step.width() == x.width() && b.width() == c.width() && std::ssize(rates) == b.width() * x.width(),
        "a scan's widths");
  check(std::ranges::all_of(rates, [](float rate) { return rate <= 0; }), "a scan's state grows");
  const int state = recurrent_state(x, name, 1, b.width(), x.width());
  return like(x, op::SelectiveScan{std::move(rates), state}, nodes_of(std::array{x, step, b, c}), x.width());
}

Value gather(Value x, op::Gather rows) {
  const int64_t period = std::ssize(rows.order);
  const int64_t joined = rows.joined;
  check(period > 0 && joined > 0 && period % joined == 0 &&
            std::ranges::all_of(rows.order, [&](int64_t row) { return row >= 0 && row < period; }),
        "an order of rows");
  const int axis = joined == 1 ? x.axis() : axis_of(x, {RowAxis::windows, x.axis(), {joined, joined}});
  return x.builder->add(std::move(rows), {x.node}, axis, joined * x.width());
}

Value select_outputs(Value x) {
  return x.builder->add(op::SelectOutputs{}, {x.node}, axis_of(x, {RowAxis::outputs}), x.width());
}

Value pool(Value x, Pooling kind) {
  if (kind == Pooling::none) return x;
  return x.builder->add(op::Pool{kind}, {x.node}, axis_of(x, {RowAxis::sequences}), x.width());
}

}  // namespace inferrel
