from architectures.harness import CONTEXT, GELU_TABLE, Transformers
from architectures.publishing import legacy_rope, respelled, with_tensors, without

ROPE = {"rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5}}
STORED_MASKS = with_tensors(
    {"gpt_neox.layers.0.attention.bias": [1, 1, CONTEXT, CONTEXT], "gpt_neox.layers.0.attention.masked_bias": []}
)

VARIANTS = {
    "published": Transformers(
        "GPTNeoXForCausalLM",
        ROPE,
        publish=[
            legacy_rope,
            respelled(rope_theta="rotary_emb_base", partial_rotary_factor="rotary_pct"),
            without("use_parallel_residual"),
            STORED_MASKS,
        ],
        llama_cpp=GELU_TABLE,
    ),
    "sequential": Transformers(
        "GPTNeoXForCausalLM", {"use_parallel_residual": False, "hidden_act": "gelu_fast"}, llama_cpp=GELU_TABLE
    ),
}
