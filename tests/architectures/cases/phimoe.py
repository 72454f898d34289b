from architectures.experts import COUNT
from architectures.harness import CONTEXT, HEAD_WIDTH, Differs, Transformers
from architectures.publishing import legacy_rope, settings

LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "original_max_position_embeddings": CONTEXT,
    "short_factor": [1 + pair / 4 for pair in range(HEAD_WIDTH // 2)],
    "long_factor": [2.0 + pair for pair in range(HEAD_WIDTH // 2)],
    "short_mscale": 1.24,
    "long_mscale": 1.24,
}
BIASED = {"num_local_experts": COUNT, "attention_bias": True, "lm_head_bias": True}
OTHER_MODEL = Differs("llama.cpp uses RMS norms and a plain softmax router", rows=0)

VARIANTS = {
    "published": Transformers(
        "PhimoeForCausalLM",
        {**BIASED, "max_position_embeddings": 4 * CONTEXT, "rope_parameters": LONG_ROPE},
        publish=[legacy_rope, settings(architectures=["PhiMoEForCausalLM"])],
        llama_cpp=OTHER_MODEL,
    ),
    "wide_margin": Transformers(
        "PhimoeForCausalLM",
        {"num_local_experts": COUNT, "router_jitter_noise": 0.3, "sliding_window": 41},
        original_format=False,
        llama_cpp=OTHER_MODEL,
    ),
}
