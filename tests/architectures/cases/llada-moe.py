from architectures.experts import COUNT, EXPERT_WIDTH, USED
from architectures.harness import Transformers
from architectures.publishing import legacy_rope, respelled, settings, without
from architectures.tasks import MASK

EXPERTS = {"num_experts": COUNT, "num_experts_per_tok": USED, "moe_intermediate_size": EXPERT_WIDTH}
PUBLISHED = [
    legacy_rope,
    without("is_causal", "norm_topk_prob"),
    settings(architectures=["LLaDAMoEModel"], mask_token_id=MASK),
    respelled(moe_intermediate_size="expert_intermediate_size", intermediate_size="dense_intermediate_size"),
]

VARIANTS = {
    "published": Transformers(
        "Qwen3MoeForCausalLM",
        {**EXPERTS, "is_causal": False, "rope_parameters": {"rope_theta": 500.0}},
        publish=PUBLISHED,
    ),
}
