#include "architectures/core/state_space_mapping.h"

#include <cmath>

#include "architectures/core/folder_settings.h"
#include "base/error.h"
#include "layers/state_space.h"

namespace inferrel {

void map_state_space(FolderView& folder, std::string_view mixer) {
  const Metadata& config = folder.config();
  const FolderView::Pairs parts{{"in_proj", "ssm_in"}, {"conv1d", "ssm_conv1d"},   {"x_proj", "ssm_x"},
                                {"dt_proj", "ssm_dt"}, {"dt_bias", "ssm_dt.bias"}, {"A_log", "ssm_a"},
                                {"D", "ssm_d"},        {"norm", "ssm_norm"},       {"out_proj", "ssm_out"}};
  for (const auto& [own, usual] : parts) folder.rename({{str("{}.{}", mixer, own), usual}});
  folder.expect_biases({"ssm_in", "ssm_out"}, config.flag("mamba_proj_bias", false));
  folder.expect_biases({"ssm_conv1d"}, config.flag("mamba_conv_bias", true));
  folder.transform({"ssm_a"}, rates_from_logs);

  folder.assume({{"mamba_d_conv", int64_t{4}}, {"mamba_expand", int64_t{2}}});
  const int64_t width = folder.size("hidden_size");
  folder.assume({{"mamba_d_ssm", folder.size("mamba_expand") * width}});
  const bool ranked = std::get_if<int64_t>(config.find("mamba_dt_rank")) != nullptr;  // or else "auto"
  folder.set("ssm.time_step_rank", ranked ? folder.size("mamba_dt_rank") : ceil_div(width, 16));
  folder.set("ssm.inner_size", folder.size("mamba_d_ssm"));
  folder.set("ssm.state_size", folder.size("mamba_d_state"));
  folder.set("ssm.conv_kernel", folder.size("mamba_d_conv"));
}

void map_state_space_heads(FolderView& folder, std::string_view mixer) {
  map_state_space(folder, mixer);
  folder.assume({{"mamba_n_groups", int64_t{1}}});
  folder.set("ssm.time_step_rank", folder.size("mamba_n_heads"));
  const int64_t groups = folder.size("mamba_n_groups");
  folder.set("ssm.group_count", groups);
  folder.transform({"ssm_norm"},
                   [&](const Tensor& weight) { return reshape(weight, {groups, weight.width() / groups}); });
  const Metadata::Numbers limits = folder.config().numbers("time_step_limit");
  if (limits.empty()) return;
  if (limits.size() != 2 || !(limits[0] <= limits[1]))
    fail("the model's setting time_step_limit must be a least and a greatest number; correct it");
  if (limits[0] > 0) folder.set("inferrel.ssm.least_step", limits[0]);
  if (std::isfinite(limits[1])) folder.set("inferrel.ssm.greatest_step", limits[1]);
}

void rename_backbone(FolderView& folder) {
  folder.rename({{"^backbone", "model"},
                 {"embedding", "embeddings"},
                 {"embeddings", "embed_tokens"},
                 {"norm_f", "output_norm"},
                 {"norm", "attn_norm"}});
}

void adopt_mamba_library_settings(FolderView& folder) {
  folder.require("rms_norm", true);
  folder.assume({{"pad_vocab_size_multiple", 8.0}});
  const int64_t multiple = folder.size("pad_vocab_size_multiple");
  folder.assume({{"padded_vocab_size", ceil_div(folder.size("vocab_size"), multiple) * multiple}});
  folder.alias({{"hidden_size", "d_model"},
                {"num_hidden_layers", "n_layer"},
                {"vocab_size", "padded_vocab_size"},
                {"state_size", "ssm_cfg.d_state"},
                {"conv_kernel", "ssm_cfg.d_conv"},
                {"expand", "ssm_cfg.expand"}});
}

void mark_attention_layers(FolderView& folder, const std::function<bool(int64_t)>& attends) {
  folder.assume({{"num_key_value_heads", folder.size("num_attention_heads")}});
  const int64_t heads = folder.size("num_key_value_heads");
  folder.set("attention.head_count_kv",
             for_each_layer(folder, [&](int64_t layer) { return attends(layer) ? heads : 0; }));
}

}  // namespace inferrel
