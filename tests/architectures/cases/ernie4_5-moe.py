from architectures.experts import COUNT, EXPERT_WIDTH, USED
from architectures.harness import Transformers
from architectures.publishing import legacy_rope, with_tensors

CONFIG = {"moe_num_experts": COUNT, "moe_k": USED, "moe_intermediate_size": EXPERT_WIDTH}
CONFIG |= {"rope_parameters": {"rope_theta": 500.0}}
SMALL_BIAS = {"*e_score_correction_bias": (0, 0.05)}  # of the size of a softmax's shares

VARIANTS = {
    "published": Transformers(
        "Ernie4_5_MoeForCausalLM",
        CONFIG,
        weights=SMALL_BIAS,
        publish=[legacy_rope, with_tensors({"model.mtp_emb_norm.0.weight": [8]})],
    ),
    "unshared": Transformers(
        "Ernie4_5_MoeForCausalLM", {**CONFIG, "moe_num_shared_experts": 0}, weights=SMALL_BIAS, original_format=False
    ),
}
