#include "architectures/core/adaptation.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.h"
#include "layers/linear.h"

namespace inferrel {
namespace {

[[noreturn]] void refuse(const Adapter& adapter, std::string_view target) {
  fail(
      "the adapter {} changes {}, which this model lacks or cannot adapt; use the model that it was trained on, or "
      "merge the two",
      adapter.path.string(), target);
}

// To learn what a mapping does to a matrix, it is given one whose values are their own row or column numbers.

/// Odd and not from 0, so that a mapping which scales or shifts values cannot pass for one that moves them.
float label(int64_t number) { return static_cast<float>(2 * number + 1001); }

Tensor labelled(const Tensor& like, const std::string& origin, bool by_row) {
  return {like.shape, TensorType::f32, origin, [=, width = like.width()]() -> RowReader {
            return [=](int64_t first, int64_t count, std::byte* out) {
              auto* values = reinterpret_cast<float*>(out);
              for (int64_t row = first; row < first + count; ++row) {
                for (int64_t column = 0; column < width; ++column) *values++ = label(by_row ? row : column);
              }
            };
          }};
}

Checkpoint::Tensors mapped_labels(const Adapter& adapter, Checkpoint folder, const Architecture& architecture,
                                  const std::string& name, bool of_outputs) {
  for (auto& [stored, tensor] : folder.tensors) tensor.origin.clear();
  for (const auto& [target, change] : adapter.changes) {
    // PEFT saw the names of the whole class, whereas some folders hold those of its body.
    auto found = folder.tensors.find(target);
    if (found == folder.tensors.end()) found = folder.tensors.find(target.substr(target.find('.') + 1));
    Shape shape{change.up.rows(), change.down.width()};
    if (adapter.transposed) std::ranges::reverse(shape);
    if (found == folder.tensors.end() || found->second.shape != shape) refuse(adapter, target);
    found->second = labelled(found->second, target, of_outputs != adapter.transposed);
  }
  FolderView view(folder, name);
  view.set("inferrel.headless", true);  // whether a head is due is for the model's own mapping to check
  architecture.map_folder(view);
  return std::move(view.tensors());
}

/// The numbers along a labelled matrix's first column or first row. Empty unless they are distinct and below `limit`.
std::vector<int64_t> read_labels(const Tensor& matrix, bool down_rows, int64_t limit) {
  const Tensor line = down_rows ? map_columns(matrix, 1, [](int64_t) { return 0; })
                                : map_rows(matrix, {1, matrix.width()}, [](int64_t) { return 0; });
  std::vector<int64_t> numbers;
  for (const float value : line.floats()) {
    const float number = (value - label(0)) / 2;
    if (!(number >= 0 && number < static_cast<float>(limit) && number == std::floor(number))) return {};
    numbers.push_back(static_cast<int64_t>(number));
  }
  return std::set(numbers.begin(), numbers.end()).size() == numbers.size() ? numbers : std::vector<int64_t>{};
}

/// Adds the branch for the product at `id`, whose number passes to the sum.
void add_branch(Graph& graph, int id, const Matrix& down, const Matrix& up) {
  const Node product = graph.nodes[id];
  const int original = graph.add(product);
  const int narrow = graph.add({op::Linear{{{down}}}, product.inputs, product.axis, down.outputs()});
  const int wide = graph.add({op::Linear{{{up}}}, {narrow, kNone, kNone}, product.axis, product.width});
  graph.nodes[id] = {op::Arithmetic{op::Arithmetic::add}, {original, wide}, product.axis, product.width};
}

}  // namespace

Adapter map_adapter(const Adapter& adapter, const Checkpoint& folder, const Architecture& architecture,
                    const std::string& name) {
  const Checkpoint::Tensors by_input = mapped_labels(adapter, folder, architecture, name, false);
  Adapter mapped{adapter.path, Naming::gguf};
  std::set<std::string> reached;
  for (const auto& [target, by_output] : mapped_labels(adapter, folder, architecture, name, true)) {
    const auto found = adapter.changes.find(by_output.origin);
    if (found == adapter.changes.end()) continue;
    const auto& [down, up, scale] = found->second;
    if (by_output.shape.size() != 2) refuse(adapter, found->first);
    const std::vector<int64_t> outputs = read_labels(by_output, true, up.rows());
    const std::vector<int64_t> inputs = read_labels(by_input.at(target), false, down.width());
    if (outputs.empty() || inputs.empty()) refuse(adapter, found->first);
    mapped.changes[target] = {
        map_columns(down, std::ssize(inputs), [=](int64_t column) { return inputs[column]; }),
        map_rows(up, {std::ssize(outputs), up.width()}, [=](int64_t row) { return outputs[row]; }), scale};
    reached.insert(found->first);
  }
  for (const auto& [target, change] : adapter.changes) {
    if (!reached.contains(target)) refuse(adapter, target);
  }
  return mapped;
}

void apply_adapter(const Adapter& adapter, Network& network) {
  std::set<std::string> applied;
  for (auto& [entry, graph] : network.graphs) {
    const int count = static_cast<int>(graph.nodes.size());
    for (int id = 0; id < count; ++id) {
      const auto* linear = graph.nodes[id].as<op::Linear>();
      if (!linear) continue;
      const Matrix base = linear->parts[0].matrix;
      const auto [whole, first] = whole_matrix(base);
      const auto found = adapter.changes.find(whole);
      if (found == adapter.changes.end()) continue;
      const auto& [down, up, scale] = found->second;
      const bool fits = whole == base.name ? up.rows() == base.outputs() : up.rows() >= first + base.outputs();
      if (linear->window || base.tensor.shape.size() != 2 || down.width() != base.inputs() || !fits)
        refuse(adapter, whole);
      const Tensor scaled = compute(up, up.shape, [factor = static_cast<float>(scale)](Floats values) {
        for (float& value : values) value *= factor;
        return values;
      });
      // Packed weights are shared by name, and a model may have several adapters.
      const std::string name = str("{}+{}.{}", base.name, static_cast<int>(entry), graph.nodes.size());
      add_branch(graph, id, {name + ".down", down}, rows_of({name + ".up", scaled}, first, base.outputs()));
      applied.insert(whole);
    }
  }
  for (const auto& [target, change] : adapter.changes) {
    if (!applied.contains(target)) refuse(adapter, target);
  }
}

}  // namespace inferrel
