// Gemma 3n's text model. Of its several residual streams only the first meets each layer, whose effect on the others is
// predicted and then corrected (AltUp). It also has an embedding for each layer, and late layers that share keys.

#include <cmath>
#include <limits>
#include <numbers>

#include "architectures/gemma_family.h"
#include "base/error.h"
#include "layers/layer_embeddings.h"

namespace inferrel {
namespace {

using Streams = std::vector<Value>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value mean(Value x) { return sum_heads(x, 1) * (1 / static_cast<double>(x.width())); }

/// Rounding would cost these small matrices more than it saves.
Value exact_product(const Scope& scope, Value x, int64_t width) {
  return product(x, {scope.exact_matrix({width, x.width()})});
}

/// Gives each stream after the first its own projection, scaled to the first's magnitude.
Streams projected(const Scope& projections, Streams streams) {
  const auto log_power = [](Value x, float least) {
    return activate(clamp(mean(x * x), least, std::numeric_limits<float>::max()), Activation::log);
  };
  const int64_t width = streams[0].width();
  const int64_t others = std::ssize(streams) - 1;
  const Value all = product(concat(std::span(streams).subspan(1)), {projections.exact_matrix({others, width, width})});
  const Value target = log_power(streams[0], std::numeric_limits<float>::min());
  for (int64_t other = 0; other < others; ++other) {
    const Value x = slice(all, other * width, width);
    streams[other + 1] = x * activate((target - log_power(x, 1e-5F)) * 0.5, Activation::exp);
  }
  return streams;
}

Value coefficients(const Scope& layer, std::string_view name, Value x, int64_t streams, int64_t count) {
  const Value routed = exact_product(layer["altup_router"], rms_norm(layer["altup_router_norm"], x), streams);
  return exact_product(layer[name], activate(routed * (1 / static_cast<double>(x.width())), Activation::tanh), count);
}

Streams predicted(const Scope& layer, const Streams& streams) {
  const int64_t count = std::ssize(streams);
  const Value shares = coefficients(layer, "altup_predict_coef", streams[0], count, count * count);
  Streams result = streams;
  for (int64_t to = 0; to < count; ++to) {
    for (int64_t from = 0; from < count; ++from) result[to] += streams[from] * slice(shares, to * count + from, 1);
  }
  return result;
}

Streams corrected(const Scope& layer, Streams streams, Value actual) {
  const int64_t count = std::ssize(streams);
  const Value shares = coefficients(layer, "altup_correct_coef", actual, count, count) + 1.0;
  const Value surprise = actual - streams[0];
  for (int64_t index = 0; index < count; ++index) streams[index] += surprise * slice(shares, index, 1);
  return streams;
}

Value self_attention(const Scope& layer, Value x) {
  const AttentionOptions options{
      .rope = RopePairs::halves, .qk_norm = rms_norm, .scale = 1, .window_period = 5, .window_rope_base = 10000};
  const op::Attention core = attention_core(layer, options);
  const Scope owner = key_owner(layer, options);
  Projections projections{};
  if (owner.layer() == layer.layer()) {
    projections = project(layer, x, core);
    projections.values = bare_rms_norm(layer, projections.values, core.value_width);
  } else {
    projections.queries = linear(layer["attn_q"], x, core.heads * core.key_width);
    for (const char* unused : {"attn_k", "attn_v", "attn_k_norm"}) layer[unused].skip();
  }
  return linear(layer["attn_output"], attend(owner, core, positioned(layer, projections, core, options)), x.width());
}

/// A sparse layer keeps only what its gate has above so many standard deviations.
Value sparse_mlp(const Scope& layer, Value x) {
  const double cutoff = layer.bound("activation_sparsity_scale");
  if (cutoff == -kInfinity) return gated_mlp(layer, x, Activation::gelu_tanh);
  const int64_t width = layer.size("feed_forward_length");
  const Value gate = linear(layer["ffn_gate"], x, width);
  const Value standard = normalize(gate, {NormKind::layer, width, 1e-30F});
  const Value deviation = mean(standard * gate);
  const Value kept = activate(standard + -cutoff, Activation::relu) * deviation;
  const Value hidden = activate(kept, activation(layer, Activation::gelu_tanh)) * linear(layer["ffn_up"], x, width);
  return linear(layer["ffn_down"], hidden, x.width());
}

/// How many standard deviations above the mean lies that share of a normal distribution.
double normal_quantile(double share) {
  if (share <= 0) return -kInfinity;
  double quantile = 0;
  for (int halvings = 0; halvings < 50; ++halvings)
    quantile += std::ldexp(std::erfc(-quantile / std::numbers::sqrt2) / 2 < share ? 4 : -4, -halvings);
  return quantile;
}

void map_sparsity(FolderView& folder) {
  Metadata::Numbers cutoffs = folder.config().numbers("activation_sparsity_pattern");
  if (const int64_t layers = std::min(folder.size("num_hidden_layers"), kMostLayers); cutoffs.empty()) {
    cutoffs.assign(layers > 10 ? 10 : 0, 0.95);
    cutoffs.resize(layers);
  }
  for (double& share : cutoffs) share = normal_quantile(share);
  folder.set("activation_sparsity_scale", cutoffs);
}

void stack_projections(FolderView& folder, std::string_view list, const std::string& name) {
  const int64_t width = folder.size("hidden_size");
  std::vector<Tensor> parts;
  while (std::ssize(parts) < folder.size("altup_num_inputs") - 1)
    parts.push_back(folder.take(str("{}.{}.weight", list, parts.size()), {width, width}));
  if (!parts.empty()) folder.tensors()[name] = stack(std::move(parts));
}

/// Adds what GGUF has and a folder may lack.
void fill_gaps(FolderView& folder) {
  // The tokens of images and sound have no embeddings for the layers, and take the first token's.
  folder.transform({"per_layer_token_embd"}, [&](const Tensor& table) {
    const int64_t rows = folder.size("vocab_size_per_layer_input");
    expect_shape(table, {rows, table.width()});
    return map_rows(table, {folder.size("vocab_size"), table.width()},
                    [=](int64_t row) { return row < rows ? row : 0; });
  });
  // llama.cpp wants these even in the layers that share keys, where it does not use them.
  Checkpoint::Tensors& tensors = folder.tensors();
  const int64_t layers = std::min(folder.size("num_hidden_layers"), kMostLayers);
  const int64_t sharing = std::clamp<int64_t>(folder.config().integer("num_kv_shared_layers"), 0, layers);
  for (const char* name : {"attn_k", "attn_v", "attn_k_norm"}) {
    const auto first = tensors.find(str("blk.0.{}.weight", name));
    for (int64_t layer = layers - sharing; layer < layers && first != tensors.end(); ++layer)
      tensors.emplace(str("blk.{}.{}.weight", layer, name), first->second);
  }
}

class Gemma3n : public GemmaFamily {
  Value run_blocks(const Scope& model, Value tokens) const override {
    const int64_t count = model.size("altup.num_inputs", 4);
    if (count < 2 || count > 16 || model.integer("altup.active_idx", 0) != 0)
      fail("AltUp must have 2 to 16 streams, the first of them active; this variant of the model cannot be run");
    const Value x = embedding(model, tokens);
    const Value embeddings = layer_embeddings(model, tokens, x);
    Streams streams = projected(model["altup_proj"], Streams(count, x));
    for (const Scope& layer : own_layers(model)) {
      streams = predicted(layer, streams);
      streams = corrected(layer, streams, block(layer, streams[0]));
      const Value scaled = streams[0] * layer["altup_correct_scale"].floats({x.width()});
      const Value branch = embedding_branch(layer, scaled, embeddings);
      for (Value& other : std::span(streams).subspan(1)) other += branch;
    }
    if (model.has_setting("hidden_state")) return streams[0];
    streams = projected(model["altup_unembd_proj"], streams);
    for (const Value other : std::span(streams).subspan(1)) streams[0] += other;
    return streams[0] * (1 / static_cast<double>(count));
  }

  Value block(const Scope& layer, Value x) const override {
    const Value normed = rms_norm(layer["attn_norm"], x);
    const Value narrow = exact_product(layer["laurel_l"], normed, layer["laurel_l"].first_extent());
    const Value bypass =
        normed + rms_norm(layer["laurel_post_norm"], exact_product(layer["laurel_r"], narrow, x.width()));
    x = (x + rms_norm(layer["post_attention_norm"], self_attention(layer, normed)) + bypass) * std::sqrt(0.5);
    return x + rms_norm(layer["post_ffw_norm"], sparse_mlp(layer, rms_norm(layer["ffn_norm"], x)));
  }

  Value logits(const Scope& model, Value x) const override {
    return soft_capped(model, output_head(model, final_norm(model, x)), 30);
  }

  void map_folder(FolderView& folder) const override {
    folder.assume({{"head_dim", 256},
                   {"rms_norm_eps", 1e-6},
                   {"rope_theta", 1e6},
                   {"sliding_window", 512},
                   {"num_kv_shared_layers", 15},
                   {"altup_num_inputs", 4},
                   {"hidden_size_per_layer_input", 256},
                   {"vocab_size_per_layer_input", 262144}});
    folder.require("altup_correct_scale", true);
    folder.rename({{"altup.correct_output_scale", "altup_correct_scale.weight"},
                   {"altup.correction_coefs", "altup_correct_coef"},
                   {"altup.prediction_coefs", "altup_predict_coef"},
                   {"altup.modality_router", "altup_router"},
                   {"altup.router_norm", "altup_router_norm"},
                   {"laurel.linear_left", "laurel_l"},
                   {"laurel.linear_right", "laurel_r"},
                   {"laurel.post_laurel_norm", "laurel_post_norm"}});
    map_layer_embeddings(folder);
    map_sandwich(folder);
    map_two_bases(folder);
    map_sparsity(folder);
    stack_projections(folder, "altup_projections", "altup_proj.weight");
    stack_projections(folder, "altup_unembed_projections", "altup_unembd_proj.weight");
    fill_gaps(folder);
    folder.copy({{"altup.num_inputs", "altup_num_inputs"}, {"altup.active_idx", "altup_active_idx"}});
  }
};

REGISTER_ARCHITECTURE(Gemma3n, {.name = "gemma3n", .hf = {"Gemma3nForCausalLM", "Gemma3nForConditionalGeneration"}});

}  // namespace
}  // namespace inferrel
