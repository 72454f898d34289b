#include "graph/partition.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "graph/matrices.h"

namespace inferrel {
namespace {

/// The member of an operation that names its state, or null.
auto state_of(auto& node) {
  using Pointer = decltype(&node.axis);
  return std::visit(
      [](auto& operation) -> Pointer {
        if constexpr (requires { operation.state; }) return operation.state == kNone ? nullptr : &operation.state;
        return nullptr;
      },
      node.operation);
}

/// What would have to travel over each place in a graph. A place is the number of nodes before it.
class Crossings {
 public:
  explicit Crossings(const Graph& graph)
      : graph_(graph),
        is_everywhere_(graph.nodes.size()),
        last_reader_(graph.nodes.size(), kNone),
        splits_a_state_(graph.nodes.size() + 1) {
    std::map<int, int> last_user;
    for (int id = 0; id < std::ssize(graph.nodes); ++id) {
      const Node& node = graph.nodes[id];
      const int* state = state_of(node);
      bool is_everywhere = !node.as<op::Input>() && !state && matrices_of(node).empty();
      for (const int input : node.inputs) {
        if (input == kNone) continue;
        last_reader_[input] = id;
        is_everywhere = is_everywhere && is_everywhere_[input];
      }
      is_everywhere_[id] = is_everywhere;
      if (!state) continue;
      int& last = last_user.try_emplace(*state, id).first->second;
      while (last < id) splits_a_state_[++last] = true;
    }
    last_reader_[graph.output] = static_cast<int>(graph.nodes.size());
  }

  /// Constants, positions and what follows from them alone. Each stage computes those again.
  bool is_everywhere(int id) const { return is_everywhere_[id]; }

  std::vector<int> at(int64_t place) const {
    std::vector<int> values;
    for (int id = 0; id < place; ++id) {
      if (last_reader_[id] >= place && !is_everywhere_[id]) values.push_back(id);
    }
    return values;
  }

  /// Of the values side by side. 0 if the graph cannot be cut there.
  int64_t width(int64_t place) const {
    if (splits_a_state_[place]) return 0;
    const std::vector<int> values = at(place);
    int64_t width = 0;
    for (const int id : values) {
      if (graph_.nodes[id].axis != graph_.nodes[values[0]].axis) return 0;
      width += graph_.nodes[id].width;
    }
    return width;
  }

 private:
  const Graph& graph_;
  std::vector<bool> is_everywhere_;
  std::vector<int> last_reader_;
  std::vector<bool> splits_a_state_;
};

const Graph& decoder_of(const Network& network) {
  if (network.graphs.contains(Entry::encode)) fail("an encoder-decoder cannot be split; run it on one device");
  if (network.graphs.size() != 1 || !network.graphs.contains(Entry::decode)) {
    fail("only a model that generates text, and neither embeds nor scores, can be split; run this one on one device");
  }
  return network.graphs.at(Entry::decode);
}

/// The narrowest place before the product that makes the logits, once only the wanted rows are left.
int64_t find_head(const Graph& graph, const Crossings& crossings) {
  int64_t best = std::ssize(graph.nodes);
  int64_t narrowest = INT64_MAX;
  bool has_logits = false;
  for (int64_t place = best - 1; place > 0 && !state_of(graph.nodes[place]); --place) {
    const Node& node = graph.nodes[place];
    has_logits |= node.as<op::Linear>() && node.width == graph.nodes[graph.output].width;
    const int64_t width = has_logits ? crossings.width(place) : 0;
    if (width == 0 || width >= narrowest) continue;
    if (graph.axes[graph.nodes[crossings.at(place)[0]].axis].kind != RowAxis::outputs) break;
    best = place;
    narrowest = width;
  }
  return best;
}

/// The weights that come before a place, with the head's, since those lie with the first.
struct Candidate {
  int64_t place;
  int64_t width;
  int64_t bytes;
  int64_t work;  ///< The weights that are multiplied. Prompts skip the head, so it counts half.
};

int64_t work_of(const Node& node) {
  int64_t weights = 0;
  for (const Matrix* matrix : matrices_of(node)) weights += element_count(matrix->tensor.shape);
  return node.as<op::Linear>() ? weights : 0;
}

/// The narrowest place between each two products that have one. The last is the head's.
std::vector<Candidate> list_candidates(const Graph& graph) {
  const Crossings crossings(graph);
  std::set<std::string> counted;
  const auto new_bytes = [&](const Node& node) {
    int64_t bytes = 0;
    for (const Matrix* matrix : matrices_of(node))
      bytes += counted.insert(matrix->name).second ? matrix->tensor.bytes() : 0;
    return bytes;
  };
  const int64_t head = find_head(graph, crossings);
  int64_t bytes = 0;
  int64_t work = 0;
  for (const Node& node : std::span(graph.nodes).subspan(head)) {
    bytes += new_bytes(node);
    work += work_of(node) / 2;
  }

  std::vector<Candidate> candidates;
  bool has_product = false;
  for (int64_t place = 1; place <= head; ++place) {
    const Node& node = graph.nodes[place - 1];
    bytes += new_bytes(node);
    work += work_of(node);
    has_product |= node.as<op::Linear>() != nullptr;
    const Candidate next{place, has_product ? crossings.width(place) : 0, bytes, work};
    if (next.width == 0) continue;
    if (candidates.empty() || candidates.back().work < work) candidates.push_back(next);
    if (next.width < candidates.back().width || place == head) candidates.back() = next;
  }
  return candidates;
}

/// For each device, the candidate at which it ends.
std::vector<Candidate> share_out(std::span<const Candidate> candidates, std::span<const int64_t> free_memory,
                                 int64_t Candidate::* measure) {
  // Sending twice as much is as bad as this share of the model in the wrong place.
  constexpr double kPriceOfWidth = 0.05;
  const auto narrowest = static_cast<double>(std::ranges::min(candidates, {}, &Candidate::width).width);
  const auto total = static_cast<double>(candidates.back().*measure);
  const double all_memory = std::accumulate(free_memory.begin(), free_memory.end(), 1.0);
  std::vector<Candidate> ends;
  double share = 0;
  auto first = candidates.begin();
  for (int64_t later = std::ssize(free_memory) - 1; later > 0; --later) {
    share += static_cast<double>(free_memory[ends.size()]) / all_memory;
    first = std::ranges::min_element(first, candidates.end() - later, {}, [&](const Candidate& each) {
      return std::abs(static_cast<double>(each.*measure) / total - share) +
             kPriceOfWidth * static_cast<double>(each.width) / narrowest;
    });
    ends.push_back(*first++);
  }
  ends.push_back(candidates.back());
  return ends;
}

bool leaves_room(std::span<const Candidate> ends, std::span<const int64_t> free_memory) {
  for (size_t device = 0; device < ends.size(); ++device) {
    const int64_t bytes = ends[device].bytes - (device == 0 ? 0 : ends[device - 1].bytes);
    if (bytes > free_memory[device] / 4 * 3) return false;
  }
  return true;
}

/// The nodes between two places. What crosses them comes in as the input, and goes out as the output.
Graph cut_between(const Graph& whole, int64_t begin, int64_t end) {
  const Crossings crossings(whole);
  Graph part{whole.axes, {}};
  std::vector<int> new_id(whole.nodes.size(), kNone);
  if (const std::vector<int> incoming = crossings.at(begin); !incoming.empty()) {
    const int axis = whole.nodes[incoming[0]].axis;
    const int input = part.add({op::Input{}, {}, axis, 0});
    for (const int id : incoming) {
      new_id[id] = part.add({op::Slice{part.nodes[input].width}, {input}, axis, whole.nodes[id].width});
      part.nodes[input].width += whole.nodes[id].width;
    }
  }
  const auto copy = [&](const auto& self, int id) -> int {
    if (id == kNone || new_id[id] != kNone) return id == kNone ? kNone : new_id[id];
    Node node = whole.nodes[id];
    for (int& input : node.inputs) input = self(self, input);
    return new_id[id] = part.add(std::move(node));
  };
  for (auto id = static_cast<int>(begin); id < end; ++id) {
    if (!crossings.is_everywhere(id)) copy(copy, id);
  }
  std::vector<int> outgoing = crossings.at(end);
  for (int& id : outgoing) id = new_id[id];
  const int axis = part.nodes[outgoing[0]].axis;
  part.output = outgoing.size() == 1 ? outgoing[0] : part.add({op::Concat{}, outgoing, axis, crossings.width(end)});
  return part;
}

}  // namespace

Cuts plan_cuts(const Network& network, std::span<const int64_t> free_memory) {
  const std::vector<Candidate> candidates = list_candidates(decoder_of(network));
  if (candidates.size() < free_memory.size()) {
    fail("this model can be cut into {} parts at most, not {}; use fewer ranks or devices", candidates.size(),
         free_memory.size());
  }
  // The slowest stage sets the pace, so work is what is shared, for as long as memory allows.
  std::vector<Candidate> ends = share_out(candidates, free_memory, &Candidate::work);
  if (!leaves_room(ends, free_memory)) ends = share_out(candidates, free_memory, &Candidate::bytes);
  Cuts cuts;
  for (const Candidate& end : ends) cuts.push_back(end.place);
  return cuts;
}

StageNetwork cut_stage(const Network& network, const Cuts& cuts, int stage) {
  const Graph& whole = decoder_of(network);
  StageNetwork part{
      {.graphs = {}, .states = {}, .vocabulary = network.vocabulary, .max_positions = network.max_positions}, {}};
  Graph& graph = part.network.graphs[Entry::decode] = cut_between(whole, stage == 0 ? 0 : cuts[stage - 1], cuts[stage]);
  if (stage == 0) part.network.graphs[kHeadEntry] = cut_between(whole, cuts.back(), std::ssize(whole.nodes));
  std::vector<int>& numbers = part.whole_states;
  for (Node& node : graph.nodes) {
    int* state = state_of(node);
    if (!state) continue;
    const auto own = static_cast<int>(std::ranges::find(numbers, *state) - numbers.begin());
    if (own == std::ssize(numbers)) {
      numbers.push_back(*state);
      part.network.states.push_back(network.states[*state]);
    }
    *state = own;
  }
  return part;
}

}  // namespace inferrel
