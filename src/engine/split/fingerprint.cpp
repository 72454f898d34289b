#include "engine/split/fingerprint.h"

#include "base/error.h"
#include "engine/cache_identity.h"
#include "graph/matrices.h"

namespace inferrel::split {
namespace {

void add_first_row(const Tensor& tensor, Hasher& hasher) {
  std::vector<std::byte> row(tensor.row_bytes());
  tensor.open()(0, 1, row.data());
  hasher.add_values<std::byte>(row);
}

void add_node(const Node& node, Hasher& hasher) {
  hasher.add(str("{} {} {}", node.operation.index(), node.axis, node.width)).add_values<int>(node.inputs);
  for (const Matrix* matrix : matrices_of(node)) add_outline(*matrix, hasher);
  if (const auto* constant = node.as<op::Constant>()) hasher.add_values<float>(constant->values);
  if (const auto* angles = node.as<op::RopeAngles>()) hasher.add_values<float>(angles->frequencies);
  if (const auto* norm = node.as<op::Norm>()) hasher.add_values<float>(norm->weight);
  if (const auto* linear = node.as<op::Linear>()) {
    hasher.add(str("{}", linear->scale));
    if (linear->norm) hasher.add_values<float>(linear->norm->weight);
  }
}

}  // namespace

std::string fingerprint(const Network& network) {
  // Opening a tensor may convert all of it, so only a few are read.
  constexpr size_t kSamples = 4;
  Hasher hasher;
  for (const StateSpec& state : network.states) {
    hasher.add(str("{} {} {} {}", state.name, state.window, static_cast<int>(state.key_type),
                   static_cast<int>(state.value_type)));
  }
  std::vector<const Matrix*> matrices;
  for (const auto& [entry, graph] : network.graphs) {
    for (const Node& node : graph.nodes) {
      add_node(node, hasher);
      if (node.as<op::Linear>()) matrices.push_back(matrices_of(node)[0]);
    }
  }
  for (size_t sample = 0; sample < kSamples && !matrices.empty(); ++sample) {
    add_first_row(matrices[sample * matrices.size() / kSamples]->tensor, hasher);
  }
  return to_hex(hasher.finish());
}

}  // namespace inferrel::split
