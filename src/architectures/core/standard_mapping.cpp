// What most Hugging Face folders have in common, in GGUF's words.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "architectures/core/folder_view.h"
#include "architectures/core/module_mapping.h"
#include "base/error.h"
#include "layers/linear.h"
#include "layers/rope.h"
#include "loading/quantized_folder.h"

namespace inferrel {
namespace {

/// Llama 3 slows its long waves and leaves its short ones. GGUF stores the outcome, a divisor for each frequency.
Tensor llama3_divisors(const Metadata& config, const std::string& prefix, Floats frequencies) {
  const double factor = config.number(prefix + "factor");
  const double low = config.number(prefix + "low_freq_factor");
  const double high = config.number(prefix + "high_freq_factor");
  const double context = config.number(prefix + "original_max_position_embeddings");
  for (float& value : frequencies) {
    const double turns = context * value / (2 * std::numbers::pi);
    const double kept = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    value = static_cast<float>(1 / (kept + (1 - kept) / factor));
  }
  const int64_t count = std::ssize(frequencies);
  return make_tensor({count}, std::move(frequencies));
}

void map_yarn(FolderView& folder, const std::string& prefix) {
  const Metadata& config = folder.config();
  folder.copy({{"rope.scaling.original_context_length", "max_position_embeddings"},
               {"rope.scaling.original_context_length", prefix + "original_max_position_embeddings"},
               {"rope.scaling.yarn_beta_fast", prefix + "beta_fast"},
               {"rope.scaling.yarn_beta_slow", prefix + "beta_slow"},
               {"inferrel.rope.scaling.yarn_truncate", prefix + "truncate"}});
  const double log_factor = std::max(0.0, std::log(config.number(prefix + "factor")));
  const double mscale = config.number(prefix + "mscale", 0);
  const double mscale_all = config.number(prefix + "mscale_all_dim", 0);
  if (mscale != 0 && mscale_all != 0) {
    folder.set("rope.scaling.yarn_attn_factor", (1 + 0.1 * mscale * log_factor) / (1 + 0.1 * mscale_all * log_factor));
  }
  folder.copy({{"rope.scaling.yarn_attn_factor", prefix + "attention_factor"}});
}

/// LongRoPE has a divisor for each frequency, in one table for the original context and another for longer ones.
void map_long_rope(FolderView& folder, const std::string& prefix) {
  const Metadata& config = folder.config();
  for (const char* length : {"long", "short"}) {
    const Metadata::Numbers factors = config.numbers(str("{}{}_factor", prefix, length));
    Tensor table = make_tensor({std::ssize(factors)}, {factors.begin(), factors.end()});
    table.origin = str("{}{}_factor", prefix, length);
    folder.tensors()[str("rope_factors_{}.weight", length)] = std::move(table);
  }
  const int64_t trained = folder.size("max_position_embeddings");
  folder.assume(
      {{"original_max_position_embeddings", config.integer(prefix + "original_max_position_embeddings", trained)}});
  const int64_t original = folder.size("original_max_position_embeddings");
  const double factor = config.number(prefix + "factor", static_cast<double>(trained) / static_cast<double>(original));
  const double magnitude = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1;
  folder.set("rope.scaling.original_context_length", original);
  folder.set("rope.scaling.attn_factor", config.number(prefix + "attention_factor", magnitude));
}

void map_layer_types(FolderView& folder) {
  const Metadata& config = folder.config();
  if (config.flag("use_sliding_window", true)) {
    folder.copy({{"attention.sliding_window", "sliding_window"},
                 {"attention.sliding_window_pattern", "sliding_window_pattern"}});
  }
  if (config.contains("layer_types")) {
    folder.set("attention.sliding_window_pattern", layers_of_type(config, "sliding_attention"));
    folder.set("attention.recurrent_layers", layers_of_type(config, "linear_attention"));
  }
}

/// Folders hold a tensor for each expert, `experts.N.up_proj.weight`, or the stacks that GGUF wants.
void stack_experts(Checkpoint::Tensors& tensors) {
  constexpr std::string_view kFirst = ".experts.0.";
  std::vector<std::pair<std::string, std::string>> groups;
  for (const auto& [name, tensor] : tensors) {
    if (const size_t at = name.find(kFirst); at != std::string::npos && name.ends_with(".weight")) {
      groups.emplace_back(name.substr(0, at), name.substr(at + kFirst.size()));
    }
  }
  for (const auto& [block, leaf] : groups) {
    std::vector<Tensor> parts;
    while (auto entry = tensors.extract(str("{}.experts.{}.{}", block, parts.size(), leaf))) {
      parts.push_back(std::move(entry.mapped()));
    }
    tensors[str("{}.experts.{}", block, leaf.substr(0, leaf.rfind('.')))] = stack(std::move(parts));
  }
}

/// `transformers` stacks gates and up projections in one tensor, which llama.cpp takes for few architectures.
void split_gate_up_stacks(Checkpoint::Tensors& tensors) {
  constexpr std::string_view kJoined = "gate_up_proj";
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    // A tensor of another shape is left for the contract to report.
    const bool splits = tensor.shape.size() == 3 && tensor.shape[1] % 2 == 0;
    if (splits && name.ends_with(str(".experts.{}", kJoined))) names.push_back(name);
  }
  for (const std::string& name : names) {
    const Matrix joined{name, tensors.extract(name).mapped()};
    const std::string experts = name.substr(0, name.size() - kJoined.size());
    const int64_t half = joined.outputs() / 2;
    tensors[experts + "gate_proj"] = rows_of(joined, 0, half).tensor;
    tensors[experts + "up_proj"] = rows_of(joined, half, half).tensor;
  }
}

void map_experts(FolderView& folder) {
  folder.copy({{"expert_count", "num_experts"},
               {"expert_count", "num_local_experts"},
               {"expert_count", "n_routed_experts"},
               {"expert_used_count", "num_experts_per_tok"},
               {"expert_feed_forward_length", "moe_intermediate_size"},
               {"expert_weights_norm", "norm_topk_prob"},
               {"expert_weights_scale", "routed_scaling_factor"},
               {"expert_group_count", "n_group"},
               {"expert_group_used_count", "topk_group"},
               {"expert_shared_count", "n_shared_experts"},
               {"expert_shared_feed_forward_length", "shared_expert_intermediate_size"},
               {"leading_dense_block_count", "first_k_dense_replace"}});
  if (folder.config().contains("scoring_func")) {
    const bool is_sigmoid = folder.config().string("scoring_func") == "sigmoid";
    if (!is_sigmoid) folder.require("scoring_func", "softmax");
    folder.set("expert_gating_func", int64_t{is_sigmoid ? 2 : 1});
  }
  stack_experts(folder.tensors());
  split_gate_up_stacks(folder.tensors());
  folder.rename({{"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"},
                 {"mlp.gate", "ffn_gate_inp"},
                 {"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"},
                 {"mlp.experts.gate_proj", "ffn_gate_exps.weight"},
                 {"mlp.experts.up_proj", "ffn_up_exps.weight"},
                 {"mlp.experts.down_proj", "ffn_down_exps.weight"},
                 {"mlp.shared_experts", "mlp.shared_expert"},
                 {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
                 {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
                 {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
                 {"mlp.shared_expert_gate", "ffn_gate_inp_shexp"}});
}

/// As `transformers` reads generation_config.json: greedy unless it asks for sampling.
void map_generation(FolderView& folder) {
  const Metadata& config = folder.config();
  const auto next = config.entries().lower_bound("generation_config.");
  if (config.flag("generation_config.do_sample", false)) {
    folder.set("general.sampling.temp", config.number("generation_config.temperature", 1));
    folder.set("general.sampling.top_k", config.integer("generation_config.top_k", 50));
    folder.set("general.sampling.top_p", config.number("generation_config.top_p", 1));
    folder.set("general.sampling.min_p", config.number("generation_config.min_p", 0));
  } else if (next != config.entries().end() && next->first.starts_with("generation_config.")) {
    folder.set("general.sampling.temp", 0.0);
  }
  if (config.contains("generation_config.repetition_penalty")) {
    folder.set("general.sampling.penalty_repeat", config.number("generation_config.repetition_penalty"));
    folder.set("general.sampling.penalty_last_n", int64_t{-1});
  }
  folder.copy({{"inferrel.end_tokens", "eos_token_id"}, {"inferrel.end_tokens", "generation_config.eos_token_id"}});
}

}  // namespace

int64_t head_width(const FolderView& folder) {
  const int64_t shared_out = folder.size("hidden_size") / folder.size("num_attention_heads");
  return checked_size("head_dim", folder.config().integer("head_dim", shared_out), kLargestHeadSize);
}

Tensor reorder_outputs(const Tensor& tensor, const std::function<int64_t(int64_t)>& source) {
  return tensor.shape.size() == 1 ? map_columns(tensor, tensor.width(), source)
                                  : map_rows(tensor, tensor.shape, source);
}

Metadata::Integers layers_of_type(const Metadata& config, std::string_view type) {
  Metadata::Integers marks;
  for (const std::string& each : config.strings("layer_types")) {
    if (each != "full_attention" && each != "sliding_attention" && each != "linear_attention" &&
        each != "chunked_attention") {
      fail("layers of type \"{}\" are not supported; this variant of the model cannot be run", each);
    }
    marks.push_back(each == type);
  }
  return marks;
}

void map_rope(FolderView& folder, const std::string& prefix) {
  const Metadata& config = folder.config();
  folder.alias({{"rope_theta", prefix + "rope_theta"}, {"partial_rotary_factor", prefix + "partial_rotary_factor"}});
  folder.copy({{"rope.freq_base", "rope_theta"}});
  if (config.contains("partial_rotary_factor")) {
    const double share = folder.share("partial_rotary_factor");
    folder.set("rope.dimension_count", std::floor(static_cast<double>(head_width(folder)) * share));
  }
  // Text stands at the same place on each of several position axes, so they change nothing here but a key.
  if (Metadata::Integers sections = config.integers(prefix + "mrope_section"); !sections.empty()) {
    sections.resize(4);
    folder.set("rope.dimension_sections", sections);
  }
  const std::string type = config.string(prefix + "rope_type", config.string(prefix + "type", "default"));
  if (type == "llama3") {
    const Floats frequencies = rope_frequencies(config.number("rope_theta", 10000), head_width(folder));
    folder.tensors()["rope_freqs.weight"] = llama3_divisors(config, prefix, frequencies);
  } else if (type == "linear" || type == "yarn") {
    folder.set("rope.scaling.type", type);
    folder.set("rope.scaling.factor", config.number(prefix + "factor"));
    if (type == "yarn") map_yarn(folder, prefix);
  } else if (type == "longrope" || type == "su") {
    map_long_rope(folder, prefix);
  } else if (type == "dynamic" && !config.contains(prefix + "alpha")) {
    // It changes nothing within the context that the model states, so a longer one is refused.
    folder.set("inferrel.fixed_context", true);
  } else if (type != "default" && type != "mrope") {
    fail("RoPE scaling of type \"{}\" is not supported; use a model without it", type);
  }
}

void pair_rope_neighbours(FolderView& folder) {
  const int64_t width = head_width(folder);
  const double share = folder.share("partial_rotary_factor");
  const auto source = [width, pairs = static_cast<int64_t>(static_cast<double>(width) * share) / 2](int64_t row) {
    const int64_t place = row % width;
    return place < 2 * pairs ? row - place + place / 2 + place % 2 * pairs : row;
  };
  folder.transform({"attn_q", "attn_k"}, [&](const Tensor& tensor) {
    // A tensor of another shape is left for the contract to report.
    if (tensor.shape.empty() || tensor.shape[0] % width != 0 || width % 2 != 0) return tensor;
    return reorder_outputs(tensor, source);
  });
}

void map_standard(FolderView& folder) {
  const Metadata& config = folder.config();
  const std::string method = config.string("quantization_config.quant_method", "another tool");
  for (const auto& [key, value] : config.entries()) {
    if (!key.starts_with("quantization_config.") || is_known_quantization(method)) continue;
    fail("this folder was quantized with {}, which is not supported; use the original model with -q, or a GGUF file",
         method);
  }
  for (const char* key : {"hidden_size", "num_attention_heads"}) folder.size(key);
  folder.size("num_hidden_layers", kMostLayers);
  folder.copy({{"vocab_size", "vocab_size"},
               {"context_length", "max_position_embeddings"},
               {"embedding_length", "hidden_size"},
               {"block_count", "num_hidden_layers"},
               {"feed_forward_length", "intermediate_size"},
               {"attention.head_count", "num_attention_heads"},
               {"attention.head_count_kv", "num_key_value_heads"},
               {"attention.key_length", "head_dim"},
               {"attention.value_length", "head_dim"},
               {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
               {"attention.layer_norm_epsilon", "layer_norm_eps"},
               {"inferrel.activation", "hidden_act"}});
  // `transformers` 5 saves the second form; published folders mostly have the first.
  for (const char* prefix : {"rope_scaling.", "rope_parameters."}) map_rope(folder, prefix);
  map_layer_types(folder);
  map_generation(folder);
  map_modules(folder);

  folder.drop({"rotary_emb.inv_freq", "position_ids"});
  map_experts(folder);
  folder.rename({{"^model", ""},
                 {"^language_model", ""},
                 {"^model", ""},
                 {"^layers", "blk"},
                 {"^embed_tokens", "token_embd"},
                 {"^norm", "output_norm"},
                 {"^lm_head", "output"},
                 {"input_layernorm", "attn_norm"},
                 {"self_attn.q_proj", "attn_q"},
                 {"self_attn.k_proj", "attn_k"},
                 {"self_attn.v_proj", "attn_v"},
                 {"self_attn.qkv_proj", "attn_qkv"},
                 {"self_attn.o_proj", "attn_output"},
                 {"self_attn.q_norm", "attn_q_norm"},
                 {"self_attn.k_norm", "attn_k_norm"},
                 {"post_attention_layernorm", "ffn_norm"},
                 {"mlp.gate_proj", "ffn_gate"},
                 {"mlp.up_proj", "ffn_up"},
                 {"mlp.gate_up_proj", "ffn_up"},
                 {"mlp.down_proj", "ffn_down"}});

  if (folder.tensors().contains("score.weight")) {
    folder.rename({{"^score", "cls.output"}});
    folder.copy({{"inferrel.classifier.padding", "pad_token_id"}});
  }
  map_labels(folder);

  if (config.contains("attention_bias")) {
    folder.expect_biases({"attn_q", "attn_k", "attn_v"}, config.flag("attention_bias"));
    folder.expect_biases({"attn_output"}, config.flag("attention_out_bias", config.flag("attention_bias")));
  }
  if (config.contains("mlp_bias")) folder.expect_biases({"ffn_gate", "ffn_up", "ffn_down"}, config.flag("mlp_bias"));
  const bool has_head = !folder.checkpoint().metadata.contains("inferrel.headless");
  if (has_head && !config.flag("tie_word_embeddings", true) && !folder.tensors().contains("output.weight")) {
    fail(
        "tensor lm_head.weight is missing, and config.json does not tie it to the embedding; get a complete copy of "
        "the model");
  }
}

void map_attention_free(FolderView& folder) {
  folder.assume({{"num_attention_heads", int64_t{1}}});
  map_standard(folder);
  folder.set("attention.head_count", int64_t{0});
  folder.set("context_length", int64_t{1} << 20);  // as llama.cpp's converter has it
}

}  // namespace inferrel
