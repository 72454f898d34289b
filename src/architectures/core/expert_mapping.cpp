#include "architectures/core/expert_mapping.h"

#include <algorithm>

#include "base/error.h"

namespace inferrel {

void drop_draft_layers(FolderView& folder) {
  const int64_t layers = folder.size("num_hidden_layers");
  const int64_t drafts = std::clamp<int64_t>(folder.config().integer("num_nextn_predict_layers", 0), 0, kMostLayers);
  for (int64_t draft = 0; draft < drafts; ++draft) folder.drop({str("layers.{}", layers + draft)});
}

void assume_sigmoid_router(FolderView& folder) {
  folder.assume({{"scoring_func", "sigmoid"}, {"norm_topk_prob", true}});
  folder.require("scoring_func", "sigmoid");
}

void rename_numbered_experts(FolderView& folder) {
  folder.rename({{"block_sparse_moe", "mlp"}, {"w1", "gate_proj"}, {"w2", "down_proj"}, {"w3", "up_proj"}});
}

}  // namespace inferrel
