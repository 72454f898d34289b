from architectures.harness import Differs, Transformers
from architectures.publishing import legacy_rope

EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 40, "head_dim": 32}
NORMALISED = {**EXPERTS, "norm_topk_prob": True, "rope_parameters": {"rope_theta": 500.0}}

VARIANTS = {
    "published": Transformers("Qwen3MoeForCausalLM", NORMALISED, publish=[legacy_rope]),
    "stacked": Transformers("Qwen3MoeForCausalLM", NORMALISED, original_format=False),
    "dense_layer": Transformers(
        "Qwen3MoeForCausalLM",
        {**EXPERTS, "mlp_only_layers": [0], "use_sliding_window": True, "sliding_window": 41},
        llama_cpp=Differs("llama.cpp wants experts in every layer", rows=0),
    ),
}
