from architectures.experts import COUNT, EXPERT_KEYS, EXPERT_WIDTH, NO_MLP, USED, expert_tensors, shared_tensors
from architectures.harness import (
    INNER,
    KV_WIDTH,
    LLAMA_ENDS,
    LLAMA_KEYS,
    LLAMA_LAYER,
    WIDTH,
    Differs,
    Gguf,
    Transformers,
)
from architectures.publishing import legacy_rope, settings, without

EXPERTS = {
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
    "shared_expert_intermediate_size": 56,
    "rope_parameters": {"rope_theta": 500.0},
}

VARIANTS = {
    "published": Transformers(
        "Qwen2MoeForCausalLM", EXPERTS, publish=[legacy_rope, without("layer_types"), settings(sliding_window=41)]
    ),
    "dense_layer": Transformers(
        "Qwen2MoeForCausalLM",
        {**EXPERTS, "mlp_only_layers": [0], "norm_topk_prob": True, "use_sliding_window": True, "sliding_window": 41},
        llama_cpp=Differs("llama.cpp wants experts in every layer", rows=0),
    ),
    "widths_unstated": Gguf(
        {**LLAMA_KEYS, **EXPERT_KEYS},
        LLAMA_ENDS,
        {
            **LLAMA_LAYER,
            **NO_MLP,
            **expert_tensors(INNER // USED),
            **shared_tensors(INNER),
            "ffn_gate_inp_shexp": [WIDTH],
            "attn_q.bias": [WIDTH],
            "attn_k.bias": [KV_WIDTH],
            "attn_v.bias": [KV_WIDTH],
        },
    ),
}
