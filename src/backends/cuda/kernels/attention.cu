// Binds attention's operands, for the kernels of either precision.

#include "backends/cuda/kernels/attention.cuh"

namespace inferrel::cuda {
namespace {

Heads plain_heads(DeviceRows rows, int64_t width) { return {rows, static_cast<int>(width), false, {}, {}, {}}; }

/// Settles how the keys and values are kept. `state` is null if they are not.
int head_bytes(const StateSpec* state, Precision precision, Heads& keys, Heads& values) {
  keys.in_bytes = state && state->key_type == CacheType::q8_0;
  values.in_bytes = state && state->value_type == CacheType::q8_0;
  return (precision == Precision::f32 ? f32_head_bytes : f16_head_bytes)(keys, values);
}

Heads prepared_heads(const Step& step, int input, int angles, int64_t width) {
  Heads heads = plain_heads(step.inputs[input], width);
  const auto& [norm, rope] = step.heads[input];
  if (norm) heads.norm = on_gpu(step, &*norm);
  if (rope) {
    heads.angles = step.inputs[angles];
    heads.pairs = rope->pairs;
  }
  return heads;
}

Attending bind(const Step& step, int state, int64_t kv_heads, const Heads& keys, const Heads& values) {
  Attending attending{};
  attending.keys = keys;
  attending.values = values;
  attending.axis = step.axis;
  attending.batch = step.batch;
  attending.state = state;
  attending.kv_heads = static_cast<int>(kv_heads);
  attending.head_bytes =
      head_bytes(state == kNone ? nullptr : &step.states[state], step.precision, attending.keys, attending.values);
  return attending;
}

Attending bind(const op::Attention& attention, const Step& step) {
  Attending attending =
      bind(step, attention.state, attention.kv_heads, prepared_heads(step, kKeys, kKeyAngles, attention.key_width),
           plain_heads(step.inputs[kValues], attention.value_width));
  attending.queries = prepared_heads(step, kQueries, kQueryAngles, attention.key_width);
  attending.out = step.out;
  attending.from_start = attention.state == kNone;
  attending.reads_encoder = attention.state != kNone && step.states[attention.state].kind == StateSpec::encoded;
  if (attention.state == kNone) {
    const int pages = step.axis.rows / kPagePositions + step.axis.sequences;
    attending.passing = step.workspace.input.reserve<std::byte>(pages * attending.page_bytes());
  }
  attending.heads = static_cast<int>(attention.heads);
  attending.group = attending.heads / attending.kv_heads;
  attending.group_inverse = ceil_div(int64_t{1} << 32, attending.group);
  attending.causal = attention.causal;
  // No position is so far out that a longer reach would differ.
  constexpr int64_t kLongestReach = 1 << 30;
  attending.window = static_cast<int>(std::min(attention.window, kLongestReach));
  attending.chunk = static_cast<int>(std::min(attention.chunk, kLongestReach));
  attending.scale = attention.scale;
  attending.soft_cap = attention.soft_cap;
  attending.reach = static_cast<int>(attention.distance_bias.size()) / attending.heads / 2;
  attending.distance_bias = step.on_gpu(attention.distance_bias);
  attending.slopes = step.on_gpu(attention.slopes);
  attending.sinks = step.on_gpu(attention.sinks);
  return attending;
}

void attend(const Attending& attending, const Step& step) {
  (step.precision == Precision::f32 ? attend_f32 : attend_f16)(attending, step);
}

}  // namespace

int64_t page_bytes(const StateSpec& state, Precision precision) {
  if (state.kind == StateSpec::recurrent)
    return state.heads * state.key_width * state.value_width * int64_t{sizeof(float)};
  Heads keys = plain_heads({}, state.key_width);
  Heads values = plain_heads({}, state.value_width);
  return state.heads * head_bytes(&state, precision, keys, values);
}

void run(const op::Attention& attention, const Step& step) { attend(bind(attention, step), step); }

void run(const op::BlockAttention& blocks, const Step& step) {
  const int64_t width = step.out.width / blocks.heads;
  Attending attending = bind({.heads = blocks.heads,
                              .kv_heads = blocks.heads,
                              .key_width = width,
                              .value_width = width,
                              .scale = blocks.scale,
                              .causal = false,
                              .chunk = blocks.size},
                             step);
  attending.block_bias = step.on_gpu(blocks.bias);
  attending.regions = step.on_gpu(blocks.regions);
  attending.region_count = static_cast<int>(blocks.regions.size());
  attend(attending, step);
}

void run(const op::PickKeys& pick, const Step& step) {
  Step exact = step;
  exact.precision = Precision::f32;
  const int64_t width = step.inputs[1].width;
  Attending attending = bind(exact, pick.state, 1, plain_heads(step.inputs[1], width), plain_heads({}, 0));
  attending.queries = plain_heads(step.inputs[0], width);
  store_f32(attending, step);
  pick_keys(attending, step.inputs[2], step);
}

void run(const op::PickedAttention& attention, const Step& step) {
  Step exact = step;
  exact.precision = Precision::f32;
  const int64_t width = step.inputs[kKeys].width;
  Attending attending = bind({.heads = step.inputs[kQueries].width / width,
                              .kv_heads = 1,
                              .key_width = width,
                              .value_width = step.inputs[kValues].width,
                              .scale = attention.scale,
                              .state = attention.state},
                             exact);
  attending.picks = step.inputs[3];
  attend_f32(attending, step);
}

void run(const op::Remember& remember, const Step& step) {
  const StateSpec& state = step.states[remember.state];
  Attending attending = bind(step, remember.state, state.heads, plain_heads(step.inputs[0], state.key_width),
                             plain_heads(step.inputs[1], state.value_width));
  attending.from_start = true;
  (step.precision == Precision::f32 ? store_f32 : store_f16)(attending, step);
}

}  // namespace inferrel::cuda
