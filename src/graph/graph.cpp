#include "graph/graph.h"

#include <algorithm>

namespace inferrel {

int Graph::axis(const RowAxis& wanted) {
  const auto number = static_cast<int>(std::ranges::find(axes, wanted) - axes.begin());
  if (number == std::ssize(axes)) axes.push_back(wanted);
  return number;
}

int Graph::add(Node node) {
  nodes.push_back(std::move(node));
  return static_cast<int>(nodes.size()) - 1;
}

int64_t Graph::rows(int axis, int64_t inputs, int64_t outputs) const {
  const RowAxis& rule = axes[axis];
  switch (rule.kind) {
    case RowAxis::inputs: return inputs;
    case RowAxis::outputs: return outputs;
    case RowAxis::sequences: return 1;
    case RowAxis::constant: return 0;
    case RowAxis::choices: return rows(rule.parent, inputs, outputs) * rule.count;
    case RowAxis::windows: break;
  }
  const int64_t covered = rows(rule.parent, inputs, outputs);
  const Window& window = rule.window;
  if (window.across == 0) return window.places(covered);
  return window.places(covered / window.across) * window.places(window.across);
}

}  // namespace inferrel
