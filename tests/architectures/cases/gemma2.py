from architectures.harness import GELU_TABLE, Differs, Transformers
from architectures.publishing import legacy_rope, without

TEXT = {
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 41,
    "attn_logit_softcapping": 2.0,
    "final_logit_softcapping": 3.0,
}

VARIANTS = {
    "published": Transformers(
        "Gemma2ForCausalLM", TEXT, publish=[legacy_rope, without("layer_types")], llama_cpp=GELU_TABLE
    ),
    "own_scale": Transformers(
        "Gemma2ForCausalLM",
        {**TEXT, "query_pre_attn_scalar": 12},
        llama_cpp=Differs("llama.cpp does not read the attention scale", rows=0),
    ),
}
