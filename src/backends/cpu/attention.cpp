// Attention's bookkeeping: which pages a sequence has, and which queries share a task.

#include <algorithm>

#include "backends/cpu/encoder_kernels.h"
#include "backends/cpu/step.h"

namespace inferrel::cpu {
namespace {

/// Query rows in a task, all of which share each read of a page.
constexpr int64_t kTaskRows = 96;

/// Writes each input row's keys and values to the page table that table_of(sequence) gives.
void store(const Step& step, const HeadFormat& format, const Rows& keys, const Rows& values, bool from_start,
           const auto& table_of) {
  const int64_t heads = keys.width / format.key_width;
  const int64_t head_bytes = step.kernels.head_bytes(format);
  // By head first, so that threads write to different cache lines.
  step.for_each(heads * keys.count, 4 * format.key_width, [&](int64_t index, int /*thread*/) {
    const int64_t head = index / keys.count;
    const int64_t row = index % keys.count;
    const int64_t sequence = sequence_of(step.starts, row);
    const int64_t position = (from_start ? 0 : step.batch.segments[sequence].position) + row - step.starts[sequence];
    step.kernels.store_key_value(format, keys.row(row) + head * format.key_width,
                                 values.row(row) + head * format.value_width, position % kPageTokens,
                                 table_of(sequence)[position / kPageTokens] + head * head_bytes);
  });
}

/// Page tables in working memory, for attention that keeps nothing. Sequence i's starts at table_start(i).
int64_t table_start(Starts starts, int64_t sequence) { return starts[sequence] / kPageTokens + sequence; }

std::byte** passing_pages(const Step& step, int64_t page_bytes) {
  const int64_t sequences = std::ssize(step.batch.segments);
  const auto pages_of = [&](int64_t i) { return ceil_div(step.starts[i + 1] - step.starts[i], kPageTokens); };
  int64_t total = 0;
  for (int64_t sequence = 0; sequence < sequences; ++sequence) total += pages_of(sequence);
  auto* page = step.workspace.shared.reserve<std::byte>(total * page_bytes);
  auto** tables = step.workspace.indices.reserve<std::byte*>(table_start(step.starts, sequences));
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    for (int64_t i = 0; i < pages_of(sequence); ++i, page += page_bytes)
      tables[table_start(step.starts, sequence) + i] = page;
  }
  return tables;
}

/// A few tokens at the end of a long text make too few tasks to keep all threads busy, so each span becomes one.
void attend_by_span(const Step& step, std::span<const AttentionTask> tasks, int64_t spans, const Rows& scratch) {
  const op::Attention& options = *tasks[0].options;
  int64_t tokens = 0;
  for (const AttentionTask& task : tasks) tokens = std::max(tokens, task.queries.count);
  const int64_t floats =
      round_up(step.kernels.partial_floats(tasks[0].format, tokens * options.heads / options.kv_heads), 16);
  const int64_t count = options.kv_heads * std::ssize(tasks);
  const Rows partials{step.workspace.shared.reserve<float>(count * spans * floats), count * spans, floats, floats};
  const auto task_at = [&](int64_t index) {
    AttentionTask task = tasks[index % tasks.size()];
    task.kv_head = index / std::ssize(tasks);
    return task;
  };
  step.pool.run(partials.count, {.largest = 1}, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t index = begin; index < end; ++index) {
      step.kernels.attend_to_span(task_at(index % count), index / count, scratch.row(thread),
                                  partials.row(index % count * spans + index / count));
    }
  });
  step.for_each(count, spans * floats, [&](int64_t index, int /*thread*/) {
    step.kernels.join_spans(task_at(index), block(partials, index * spans, spans, 0, floats));
  });
}

}  // namespace

HeadFormat head_format(const op::Attention& attention, const Step& step) {
  if (attention.state == kNone) return {attention.key_width, attention.value_width, false};
  const StateSpec& state = step.states[attention.state];
  HeadFormat format = head_format(state, step.precision);
  // Where F16 weights are faster as words, so are keys and values.
  const bool has_words = step.kernels.encoder->tiles.format_for(TensorType::f16) != nullptr;
  format.words = attention.rounds && has_words && state.kind == StateSpec::history && format.half &&
                 !format.coded_keys && !format.coded_values && format.key_width % 2 == 0;
  return format;
}

int64_t key_count(const op::Attention& attention, const Step& step, int64_t sequence) {
  const Segment& segment = step.batch.segments[sequence];
  const int64_t rows = step.starts[sequence + 1] - step.starts[sequence];
  if (attention.state == kNone) return rows;
  return step.states[attention.state].kind == StateSpec::encoded ? segment.encoded : segment.position + rows;
}

void run(const op::Attention& attention, const Step& step) {
  if (try_on_tiles(attention, step)) return;
  const bool keeps_state = attention.state != kNone;
  const HeadFormat format = head_format(attention, step);
  std::byte** passing =
      keeps_state ? nullptr : passing_pages(step, attention.kv_heads * step.kernels.head_bytes(format));
  const auto pages_of = [&](int64_t sequence) {
    return keeps_state ? step.batch.segments[sequence].state[attention.state].data()
                       : passing + table_start(step.starts, sequence);
  };
  const Rows& queries = step.inputs[0];
  if (step.inputs[1].data) store(step, format, step.inputs[1], step.inputs[2], !keeps_state, pages_of);

  const int64_t group = attention.heads / attention.kv_heads;
  const int64_t tokens = std::max<int64_t>(1, kTaskRows / group);
  const int64_t sequences = std::ssize(step.batch.segments);
  auto* tasks = step.workspace.tasks.reserve<AttentionTask>(queries.count / tokens + sequences);
  int64_t count = 0;
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    const int64_t position = keeps_state ? step.batch.segments[sequence].position : 0;
    const int64_t rows = step.starts[sequence + 1] - step.starts[sequence];
    for (int64_t first = 0; first < rows; first += tokens) {
      const auto part = [&](const Rows& all) {
        return block(all, step.starts[sequence] + first, std::min(tokens, rows - first), 0, all.width);
      };
      tasks[count++] = {&attention,       format,        pages_of(sequence), 0, key_count(attention, step, sequence),
                        position + first, part(queries), part(step.out)};
    }
  }

  const Rows scratch = step.thread_scratch(step.kernels.attention_scratch(format, tokens * group));
  constexpr int64_t kMostTokensBySpan = 64;
  const int64_t threads = step.pool.threads();
  if (keeps_state && attention.window == 0 && threads > 1 && queries.count <= kMostTokensBySpan &&
      attention.kv_heads * count < 4 * threads) {
    const int64_t keys = std::ranges::max(std::span(tasks, count), {}, &AttentionTask::key_count).key_count;
    if (keys > kSpanTokens) return attend_by_span(step, std::span(tasks, count), ceil_div(keys, kSpanTokens), scratch);
  }
  step.pool.run(attention.kv_heads * count, {.largest = 1}, [&](int64_t begin, int64_t end, int thread) {
    for (int64_t index = begin; index < end; ++index) {
      // Later tokens see more keys, so they go first and the short tasks even out the end.
      AttentionTask task = tasks[count - 1 - index % count];
      task.kv_head = index / count;
      step.kernels.attend(task, scratch.row(thread));
    }
  });
}

void run(const op::Remember& remember, const Step& step) {
  store(step, head_format(step.states[remember.state], step.precision), step.inputs[0], step.inputs[1], true,
        [&](int64_t sequence) { return step.batch.segments[sequence].state[remember.state].data(); });
}

}  // namespace inferrel::cpu
