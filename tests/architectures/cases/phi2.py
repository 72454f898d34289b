from architectures.harness import GELU_TABLE, HEADS, Differs, Transformers
from architectures.publishing import legacy_rope

VARIANTS = {
    "published": Transformers(
        "PhiForCausalLM",
        {"num_key_value_heads": HEADS, "rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.4}},
        publish=[legacy_rope],
        llama_cpp=GELU_TABLE,
    ),
    "head_norms": Transformers(
        "PhiForCausalLM",
        {"qk_layernorm": True},
        llama_cpp=Differs("llama.cpp has no norms on queries and keys", rows=0),
    ),
}
