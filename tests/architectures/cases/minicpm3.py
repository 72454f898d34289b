from architectures.experts import LATENT_CONFIG, TURNED
from architectures.harness import CONTEXT, EPSILON, HEAD_WIDTH, Differs, Transformers
from architectures.publishing import legacy_rope, without

LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "factor": 1.0,
    "original_max_position_embeddings": CONTEXT,
    "short_factor": [1 + pair / 2 for pair in range(TURNED // 2)],
    "long_factor": [2.0 + pair for pair in range(TURNED // 2)],
}
LATENT = {**LATENT_CONFIG, "q_lora_rank": 24}

VARIANTS = {
    "published": Transformers(
        "MiniCPM3ForCausalLM",
        {**LATENT, "v_head_dim": HEAD_WIDTH, "rope_parameters": LONG_ROPE},
        weights={"*embed_tokens*": (0, 0.05), "lm_head*": (0, 0.05)},
        publish=[legacy_rope, without("v_head_dim", "scale_emb", "scale_depth", "dim_model_base")],
    ),
    "own_factors": Transformers(
        "MiniCPM3ForCausalLM",
        {**LATENT, "scale_emb": 2, "scale_depth": 0.9, "dim_model_base": 24, "rms_norm_eps": EPSILON},
        llama_cpp=Differs("llama.cpp fixes the three factors", rows=0),
    ),
}
