#include "backends/cpu/profile.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <set>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/step.h"
#include "backends/cpu/tiles.h"
#include "base/error.h"

namespace inferrel::cpu {
namespace {

thread_local Profile* current_profile = nullptr;

/// In the order of Operation's alternatives.
constexpr auto kNames = std::to_array<std::string_view>({"input",
                                                         "positions",
                                                         "text numbers",
                                                         "constant",
                                                         "embed",
                                                         "slice",
                                                         "slice heads",
                                                         "concat",
                                                         "repeat",
                                                         "sum heads",
                                                         "clamp",
                                                         "custom",
                                                         "arithmetic",
                                                         "activate",
                                                         "norm",
                                                         "norm over time",
                                                         "product",
                                                         "route",
                                                         "spread",
                                                         "mix",
                                                         "rope angles",
                                                         "rope",
                                                         "attention",
                                                         "remember",
                                                         "causal convolution",
                                                         "depthwise convolution",
                                                         "recurrence",
                                                         "selective scan",
                                                         "select outputs",
                                                         "pool",
                                                         "gather",
                                                         "block attention",
                                                         "response norm",
                                                         "pick keys",
                                                         "picked attention"});
static_assert(kNames.size() == std::variant_size_v<Operation>);

Operands operands_of(const PackedMatrix& matrix) {
  const int64_t size = matrix.tiles() ? matrix.tiles()->value_bytes : matrix.kernel().input.value_bytes();
  return size >= 4 ? floats : size >= 2 ? words : bytes;
}

Cost cost_of(const op::Linear& linear, const Step& step) {
  const Rows& routing = step.inputs[op::Linear::routing];
  std::set<float> experts;
  for (int64_t row = 0; routing.data && row < routing.count; ++row)
    experts.insert(routing.row(row), routing.row(row) + routing.width / 2);
  Cost cost;
  for (const PackedMatrix* packed : step.matrices) {
    const Matrix& matrix = packed->source();
    const int64_t rows_read = matrix.outputs() * (routing.data ? std::ssize(experts) : linear.groups);
    cost.bytes_read += static_cast<double>(packed->bytes()) * static_cast<double>(rows_read) /
                       static_cast<double>(matrix.tensor.rows());
    cost.multiply_adds[operands_of(*packed)] +=
        static_cast<double>(step.out.count * linear.groups * matrix.outputs() * matrix.inputs());
  }
  return cost;
}

Cost cost_of(const op::Attention& attention, const Step& step) {
  const HeadFormat format = head_format(attention, step);
  const int64_t reach = attention.window ? attention.window : attention.chunk ? attention.chunk : INT64_MAX;
  Cost cost;
  for (size_t sequence = 0; sequence < step.batch.segments.size(); ++sequence) {
    const int64_t rows = step.starts[sequence + 1] - step.starts[sequence];
    const int64_t all = key_count(attention, step, static_cast<int64_t>(sequence));
    int64_t pairs = 0;
    for (int64_t row = 0; row < rows; ++row) pairs += std::min(reach, attention.causal ? all - row : all);
    cost.multiply_adds[format.words ? words : floats] +=
        static_cast<double>(pairs * attention.heads * (attention.key_width + attention.value_width));
    if (attention.state == kNone) continue;
    cost.bytes_read +=
        static_cast<double>(std::min(reach, all) * attention.kv_heads * step.kernels.head_bytes(format)) / kPageTokens;
  }
  return cost;
}

/// The best rate of `count` calls of `work`, each of which returns how much it did.
double best_rate(ThreadPool& pool, int64_t count, const auto& work) {
  double best = 0;
  for (int trial = 0; trial < 20; ++trial) {
    std::atomic<int64_t> done = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.run(count, {}, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t index = begin; index < end; ++index) done += work(index);
    });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(done) / time.count());
  }
  return best;
}

}  // namespace

Cost& Cost::operator+=(const Cost& other) {
  seconds += other.seconds;
  bytes_read += other.bytes_read;
  std::ranges::transform(multiply_adds, other.multiply_adds, multiply_adds.begin(), std::plus());
  return *this;
}

double Limits::least_seconds(const Cost& cost) const {
  double computing = 0;
  for (const Operands kind : {floats, words, bytes}) computing += cost.multiply_adds[kind] / multiply_adds[kind];
  return std::max(computing, cost.bytes_read / bytes_read);
}

Limits measure_limits(Device& device) {
  const Kernels& kernels = kernels_of(device);
  ThreadPool pool(device.threads());
  // Far more than any cache that so many threads have.
  constexpr int64_t kPiece = 1 << 20;
  const int64_t pieces = std::min(512 + 32 * int64_t{pool.threads()}, device.free_memory() / kPiece / 2);
  const std::shared_ptr<std::byte> memory = device.allocate(pieces * kPiece, "the limits");
  const auto piece = [&](int64_t index) { return std::span(memory.get() + index * kPiece, kPiece); };
  pool.run(pieces, {}, [&](int64_t begin, int64_t end, int /*thread*/) {
    for (int64_t index = begin; index < end; ++index) std::ranges::fill(piece(index), std::byte{1});
  });
  Limits limits{best_rate(pool, pieces, [&](int64_t index) { return kernels.read_at_peak(piece(index)); })};
  for (const Operands kind : {floats, words, bytes}) {
    limits.multiply_adds[kind] = best_rate(pool, 64 * int64_t{pool.threads()},
                                           [&](int64_t /*index*/) { return kernels.multiply_at_peak[kind](); });
  }
  return limits;
}

Profile::Profile() { current_profile = this; }
Profile::~Profile() { current_profile = nullptr; }
Profile* Profile::current() { return current_profile; }

void record(const Operation& operation, const Step& step, double seconds, Profile& profile) {
  std::string name(kNames[operation.index()]);
  Cost cost;
  if (const auto* linear = std::get_if<op::Linear>(&operation)) {
    name = str("{} {}", step.inputs[op::Linear::routing].data ? "experts" : name,
               type_info(linear->parts[0].matrix.tensor.type).name);
    cost = cost_of(*linear, step);
  } else if (const auto* attention = std::get_if<op::Attention>(&operation)) {
    cost = cost_of(*attention, step);
  }
  cost.seconds = seconds;
  profile.costs[name] += cost;
}

}  // namespace inferrel::cpu
