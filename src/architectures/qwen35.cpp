#include "architectures/qwen35.h"

#include <algorithm>

namespace inferrel {
namespace {

/// A folder lists the value heads of each key head together, whereas GGUF cycles through the key heads.
void cycle_value_heads(FolderView& folder, int64_t key_heads, int64_t heads, int64_t head_width) {
  // For an axis of `extent` that ends with `width` places for each value head.
  const auto source = [=](int64_t extent, int64_t width) {
    return [=, first = std::max<int64_t>(0, extent - heads * width)](int64_t place) {
      const int64_t head = (place - first) / width;
      const int64_t moved = place + (head % key_heads * (heads / key_heads) + head / key_heads - head) * width;
      return place < first || moved >= extent ? place : moved;
    };
  };
  const auto rows = [&](int64_t width) {
    return [=](const Tensor& tensor) { return map_rows(tensor, tensor.shape, source(tensor.rows(), width)); };
  };
  const auto columns = [&](int64_t width) {
    return [=](const Tensor& tensor) { return map_columns(tensor, tensor.width(), source(tensor.width(), width)); };
  };
  folder.transform({"attn_qkv", "attn_gate", "ssm_conv1d"}, rows(head_width));
  folder.transform({"ssm_alpha", "ssm_beta"}, rows(1));
  folder.transform({"ssm_a", "ssm_dt"}, columns(1));
  folder.transform({"ssm_out"}, columns(head_width));
}

}  // namespace

Qwen35::DeltaProjections Qwen35::project_delta(const Scope& layer, Value x) const {
  const int64_t heads = layer.size("ssm.time_step_rank");
  const int64_t keys = layer.size("ssm.group_count") * layer.size("ssm.state_size");
  const int64_t values = layer.size("ssm.inner_size");
  return {linear(layer["attn_qkv"], x, 2 * keys + values), linear(layer["attn_gate"], x, values),
          linear(layer["ssm_alpha"], x, heads), linear(layer["ssm_beta"], x, heads), true};
}

void Qwen35::map_delta(FolderView& folder) const {
  folder.rename({{"linear_attn.in_proj_qkv", "attn_qkv"},
                 {"linear_attn.in_proj_z", "attn_gate"},
                 {"linear_attn.in_proj_a", "ssm_alpha"},
                 {"linear_attn.in_proj_b", "ssm_beta"}});
  cycle_value_heads(folder, folder.size("linear_num_key_heads"), folder.size("linear_num_value_heads"),
                    folder.size("linear_value_head_dim"));
}

void Qwen35::map_folder(FolderView& folder) const {
  folder.assume({{"rope_parameters.mrope_section", Metadata::Integers{11, 11, 10}}});
  Qwen3Next::map_folder(folder);
}

REGISTER_ARCHITECTURE(Qwen35, {.name = "qwen35", .hf = {"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration"}});

}  // namespace inferrel
