#include "backends/placement.h"

#include <algorithm>
#include <charconv>

namespace inferrel {
namespace {

/// The most pressing first. A convolution needs its neighbouring rows, which the CPU is not sent.
enum class Need { convolution, dense, experts, lookup };

Need need_of(const Node* node) {
  const auto* linear = node->as<op::Linear>();
  if (!linear) return Need::lookup;
  if (linear->window) return Need::convolution;
  return node->inputs[op::Linear::routing] == kNone ? Need::dense : Need::experts;
}

/// By GGUF's naming, which all architectures speak.
std::optional<int64_t> layer_of(const Node* node) {
  constexpr std::string_view kPrefix = "blk.";
  const std::string& name = matrices_of(*node)[0]->name;
  const size_t prefix = name.find(kPrefix);
  if (prefix == std::string::npos) return std::nullopt;
  int64_t layer = 0;
  std::from_chars(name.data() + prefix + kPrefix.size(), name.data() + name.size(), layer);
  return layer;
}

}  // namespace

std::set<std::string> place_on_gpu(const Network& network, const Offload& offload, int64_t budget,
                                   const std::function<int64_t(const Matrix&)>& bytes_of) {
  std::vector<const Node*> nodes;
  int64_t layers = 0;
  for (const auto& [entry, graph] : network.graphs) {
    for (const Node& node : graph.nodes) {
      if (matrices_of(node).empty()) continue;
      nodes.push_back(&node);
      layers = std::max(layers, layer_of(&node).value_or(-1) + 1);
    }
  }
  std::ranges::reverse(nodes);
  std::ranges::stable_sort(nodes, {}, need_of);

  std::set<std::string> placed;
  for (const Node* node : nodes) {
    int64_t bytes = 0;
    for (const Matrix* matrix : matrices_of(*node)) bytes += placed.contains(matrix->name) ? 0 : bytes_of(*matrix);
    const bool too_early = layers - layer_of(node).value_or(layers) >= offload.gpu_layers.value_or(layers + 1);
    const bool kept_off = too_early || (offload.cpu_experts && need_of(node) == Need::experts);
    if (need_of(node) != Need::convolution && (kept_off || bytes > budget)) continue;
    budget -= bytes;
    for (const Matrix* matrix : matrices_of(*node)) placed.insert(matrix->name);
  }
  return placed;
}

}  // namespace inferrel
