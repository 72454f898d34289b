from architectures.experts import COUNT, USED
from architectures.harness import HEADS, Differs, Transformers
from architectures.publishing import legacy_rope

EXPERTS = {"num_experts": COUNT, "num_experts_per_tok": USED, "rope_parameters": {"rope_theta": 500.0}}

VARIANTS = {
    "published": Transformers("OlmoeForCausalLM", {**EXPERTS, "num_key_value_heads": HEADS}, publish=[legacy_rope]),
    "renormalised": Transformers(
        "OlmoeForCausalLM",
        {**EXPERTS, "norm_topk_prob": True},
        llama_cpp=Differs("llama.cpp neither renormalises nor takes fewer key heads", rows=0),
    ),
}
