from architectures.harness import EPSILON, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf, Transformers
from architectures.publishing import legacy_rope, respelled, settings, without

ROPE = {"rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5}}

VARIANTS = {
    "epoch": Transformers(
        "StableLmForCausalLM",
        {**ROPE, "use_qkv_bias": True},
        publish=[
            legacy_rope,
            respelled(layer_norm_eps="norm_eps", partial_rotary_factor="rope_pct"),
            without("use_parallel_residual"),
            settings(architectures=["StableLMEpochForCausalLM"]),
        ],
    ),
    "parallel": Transformers(
        "StableLmForCausalLM", {"use_parallel_residual": True, "qk_layernorm": True}, weights={"*.norms.*": (1, 0.3)}
    ),
    "flag_set_by_converter": Gguf(
        {
            **LLAMA_KEYS,
            "attention.layer_norm_epsilon": EPSILON,
            "rope.dimension_count": 4,
            "use_parallel_residual": True,
        },
        {**LLAMA_ENDS, "output_norm.bias": [WIDTH]},
        {**LLAMA_LAYER, "attn_norm.bias": [WIDTH], "ffn_norm.bias": [WIDTH]},
    ),
}
