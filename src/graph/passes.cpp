#include "graph/passes.h"

#include <algorithm>
#include <set>

namespace inferrel {
namespace {

using op::Linear;

/// For each node, the nodes that read it. The graph's output is read by kNone.
std::vector<std::vector<int>> find_readers(const Graph& graph) {
  std::vector<std::vector<int>> readers(graph.nodes.size());
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    for (const int input : graph.nodes[id].inputs) {
      if (input != kNone) readers[input].push_back(id);
    }
  }
  if (graph.output != kNone) readers[graph.output].push_back(kNone);
  return readers;
}

/// Drops the nodes that nothing needs, and puts those that a pass appended before their readers.
void tidy(Graph& graph) {
  std::vector<Node> kept;
  std::vector<int> new_id(graph.nodes.size(), kNone);
  const auto keep = [&](int root) {
    for (std::vector<int> path{root}; !path.empty();) {
      Node& node = graph.nodes[path.back()];
      const auto missing =
          std::ranges::find_if(node.inputs, [&](int id) { return id != kNone && new_id[id] == kNone; });
      if (missing != node.inputs.end()) {
        path.push_back(*missing);
        continue;
      }
      for (int& input : node.inputs) input = input == kNone ? kNone : new_id[input];
      new_id[path.back()] = static_cast<int>(kept.size());
      kept.push_back(std::move(node));
      path.pop_back();
    }
    return new_id[root];
  };
  if (graph.output != kNone) graph.output = keep(graph.output);
  for (int id = 0; id < std::ssize(graph.nodes); ++id) {
    if (new_id[id] == kNone && graph.nodes[id].as<op::Remember>()) keep(id);
  }
  graph.nodes = std::move(kept);
}

bool works_row_by_row(const Node& node) {
  if (const auto* linear = node.as<Linear>()) return !linear->window;
  return node.as<op::Slice>() || node.as<op::Concat>() || node.as<op::Arithmetic>() || node.as<op::Activate>() ||
         node.as<op::Norm>() || node.as<op::Route>() || node.as<op::Mix>() || node.as<op::Spread>() ||
         node.as<op::SliceHeads>() || node.as<op::Repeat>() || node.as<op::SumHeads>() || node.as<op::Clamp>() ||
         node.as<op::Custom>();
}

/// Selects the wanted rows as early as possible: after the last layer's attention, a prompt needs only its last row.
void select_outputs_early(Graph& graph) {
  const auto readers = find_readers(graph);
  const int count = static_cast<int>(graph.nodes.size());
  const int inputs = graph.axis({RowAxis::inputs});
  const int outputs = graph.axis({RowAxis::outputs});
  const auto has_inputs_rows = [&](int id) { return graph.nodes[id].axis == inputs; };

  std::vector<bool> narrowed(count);
  for (int id = count - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    const RowAxis& axis = graph.axes[node.axis];
    const bool per_input = has_inputs_rows(id) || (axis.kind == RowAxis::choices && axis.parent == inputs);
    narrowed[id] = per_input && works_row_by_row(node) && std::ranges::all_of(readers[id], [&](int reader) {
                     return reader != kNone && (narrowed[reader] || graph.nodes[reader].as<op::SelectOutputs>());
                   });
  }

  std::vector<int> selection(count, kNone);
  for (int id = 0; id < count; ++id) {
    if (graph.nodes[id].as<op::SelectOutputs>() && narrowed[graph.nodes[id].inputs[0]]) {
      graph.nodes[id].operation = op::Slice{0};
    }
    if (!narrowed[id]) continue;
    std::vector<int> sources = graph.nodes[id].inputs;
    for (int& source : sources) {
      if (source == kNone || !has_inputs_rows(source)) continue;
      if (selection[source] == kNone) {
        selection[source] = graph.add({op::SelectOutputs{}, {source}, outputs, graph.nodes[source].width});
      }
      source = selection[source];
    }
    RowAxis axis = graph.axes[graph.nodes[id].axis];
    axis.parent = outputs;
    graph.nodes[id].axis = has_inputs_rows(id) ? outputs : graph.axis(axis);
    graph.nodes[id].inputs = std::move(sources);
  }
}

bool is_plain(const Linear* linear) {
  return linear && linear->activation == Activation::identity && !linear->gated && linear->scale == 1;
}

/// The one number that a node holds in every place, if it does.
std::optional<float> uniform_value(const Node& node) {
  const auto* constant = node.as<op::Constant>();
  if (!constant || std::ranges::count(constant->values, constant->values[0]) != node.width) return {};
  return constant->values[0];
}

/// Moves an activation, a gate, a scale and a residual sum into the product before them, in that order.
void fuse_into_products(Graph& graph) {
  const auto readers = find_readers(graph);
  const auto open_product = [&](int id) {
    Node& node = graph.nodes[id];
    return readers[id].size() == 1 && node.as<Linear>() && node.inputs[Linear::residual] == kNone ? node.as<Linear>()
                                                                                                  : nullptr;
  };
  for (Node& node : graph.nodes) {
    if (const auto* activation = node.as<op::Activate>(); activation && is_plain(open_product(node.inputs[0]))) {
      open_product(node.inputs[0])->activation = activation->function;
      node = Node(graph.nodes[node.inputs[0]]);
    }
    const auto* arithmetic = node.as<op::Arithmetic>();
    if (!arithmetic) continue;
    if (graph.nodes[node.inputs[1]].axis != node.axis) {
      const std::optional<float> factor = uniform_value(graph.nodes[node.inputs[1]]);
      Linear* linear = open_product(node.inputs[0]);
      if (arithmetic->kind == op::Arithmetic::multiply && factor && linear && linear->scale == 1) {
        linear->scale = *factor;
        node = Node(graph.nodes[node.inputs[0]]);
      }
      continue;
    }
    // Both operations commute, so either input may be the product.
    for (const auto& [mine, other] : {std::pair(node.inputs[0], node.inputs[1]), {node.inputs[1], node.inputs[0]}}) {
      Linear* linear = open_product(mine);
      if (!linear) continue;
      if (arithmetic->kind == op::Arithmetic::add) {
        graph.nodes[mine].inputs[Linear::residual] = other;
      } else if (const Linear* up = open_product(other); !linear->gated && linear->scale == 1 && is_plain(up) &&
                                                         linear->window == up->window && linear->groups == up->groups &&
                                                         graph.nodes[mine].inputs == graph.nodes[other].inputs) {
        linear->parts.push_back(up->parts[0]);
        linear->gated = true;
      } else {
        continue;
      }
      node = Node(graph.nodes[mine]);
      break;
    }
  }
}

/// A norm over time has the most rows of all, and each pass over them is bound by memory.
void fuse_into_norms(Graph& graph) {
  const auto readers = find_readers(graph);
  for (Node& node : graph.nodes) {
    const auto* activation = node.as<op::Activate>();
    if (!activation || readers[node.inputs[0]].size() != 1) continue;
    auto* norm = graph.nodes[node.inputs[0]].as<op::NormOverTime>();
    if (!norm || norm->activation != Activation::identity) continue;
    norm->activation = activation->function;
    node = Node(graph.nodes[node.inputs[0]]);
  }
}

bool takes_whole_rows(const Linear& linear) { return !linear.window && linear.groups == 1; }

/// Makes one step of the products that read the same value, such as queries, keys and values.
void merge_sibling_products(Graph& graph) {
  const auto readers = find_readers(graph);
  for (int source = 0; source < std::ssize(readers); ++source) {
    std::vector<int> siblings = readers[source];
    const std::vector<int> inputs{source, kNone, kNone};
    std::erase_if(siblings, [&](int id) {
      if (id == kNone) return true;
      const Node& node = graph.nodes[id];
      return !is_plain(node.as<Linear>()) || !takes_whole_rows(*node.as<Linear>()) || node.inputs != inputs;
    });
    if (siblings.size() < 2) continue;
    const int merged_id = graph.add({Linear{}, inputs, graph.nodes[source].axis, 0});
    Node& merged = graph.nodes[merged_id];
    for (const int id : siblings) {
      Node& sibling = graph.nodes[id];
      merged.as<Linear>()->parts.push_back(sibling.as<Linear>()->parts[0]);
      sibling.operation = op::Slice{merged.width};
      sibling.inputs = {merged_id};
      merged.width += sibling.width;
    }
  }
}

/// A product converts its input's rows anyway, and can normalise each on the way.
void fuse_norms(Graph& graph) {
  const auto readers = find_readers(graph);
  for (Node& node : graph.nodes) {
    Linear* linear = node.as<Linear>();
    if (!linear || !takes_whole_rows(*linear) || linear->norm || node.inputs[Linear::routing] != kNone) continue;
    int& input = node.inputs[Linear::x];
    if (const auto* norm = graph.nodes[input].as<op::Norm>(); norm && readers[input].size() == 1) {
      linear->norm = *norm;
      input = graph.nodes[input].inputs[0];
    }
  }
}

/// Narrower products read raw samples or spectra, whose quiet parts would drown in rounding. They are cheap anyway.
constexpr int64_t kNarrowest = 32;

}  // namespace

void allow_rounding(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (auto* attention = node.as<op::Attention>()) attention->rounds = true;
    if (auto* attention = node.as<op::BlockAttention>()) attention->rounds = true;
    Linear* linear = node.as<Linear>();
    if (!linear || graph.axes[node.axis].kind == RowAxis::sequences || node.inputs[Linear::routing] != kNone) continue;
    for (Linear::Part& part : linear->parts) part.matrix.rounds = part.matrix.inputs() >= kNarrowest;
  }
}

void allow_rounding_as_stored(Graph& graph, std::set<std::string> matrices) {
  // A rounded copy of a matrix that is also looked up would take its memory twice.
  for (const Node& node : graph.nodes) {
    if (const auto* embed = node.as<op::Embed>()) matrices.erase(embed->table.name);
  }
  for (Node& node : graph.nodes) {
    if (auto* attention = node.as<op::Attention>()) attention->rounds = attention->state != kNone;
    Linear* linear = node.as<Linear>();
    if (!linear) continue;
    for (auto& [matrix, bias] : linear->parts) {
      matrix.rounds =
          matrix.tensor.type != TensorType::f32 && matrix.inputs() >= kNarrowest && matrices.contains(matrix.name);
    }
  }
}

void optimize(Graph& graph) {
  tidy(graph);
  for (const auto pass :
       {select_outputs_early, fuse_into_products, fuse_into_norms, merge_sibling_products, fuse_norms}) {
    pass(graph);
    tidy(graph);
  }
}

}  // namespace inferrel
