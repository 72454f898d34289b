#include "graph/matrices.h"

namespace inferrel {

std::vector<const Matrix*> matrices_of(const Node& node) {
  std::vector<const Matrix*> matrices;
  if (const auto* embed = node.as<op::Embed>()) matrices.push_back(&embed->table);
  if (const auto* linear = node.as<op::Linear>()) {
    for (const op::Linear::Part& part : linear->parts) matrices.push_back(&part.matrix);
  }
  return matrices;
}

}  // namespace inferrel
