import numpy as np
from architectures.harness import (
    CONTEXT,
    HEAD_WIDTH,
    INNER,
    LAYERS,
    LLAMA_ENDS,
    LLAMA_KEYS,
    LLAMA_LAYER,
    WIDTH,
    Differs,
    Gguf,
)
from architectures.publishing import llama_folder, rope_in_halves

SCALES = {"embedding_scale": 3.0, "residual_scale": 0.7 / LAYERS**0.5, "logit_scale": WIDTH / 16}
CONFIG = {"scale_emb": 3, "scale_depth": 0.7, "dim_model_base": 16}
FACTORS = np.linspace(1, 3, HEAD_WIDTH // 2, dtype=np.float32)
EXPERTS = 4
EXPERT_LAYER = {
    **LLAMA_LAYER,
    **dict.fromkeys(["ffn_gate", "ffn_up", "ffn_down"]),
    **dict.fromkeys(["ffn_gate_exps", "ffn_up_exps"], (EXPERTS, INNER, WIDTH)),
    "ffn_down_exps": [EXPERTS, WIDTH, INNER],
    "ffn_gate_inp": [EXPERTS, WIDTH],
}


def folder(tensors, **config):
    return llama_folder(rope_in_halves(tensors, HEAD_WIDTH), "MiniCPMForCausalLM", **CONFIG, **config)


def long_rope_folder(tensors):
    factors = {
        f"{length}_factor": tensors.pop(f"rope_factors_{length}.weight").tolist() for length in ("long", "short")
    }
    return folder(
        tensors, rope_scaling={"rope_type": "longrope", "original_max_position_embeddings": CONTEXT, **factors}
    )


def experts_folder(tensors):
    for layer in range(LAYERS):
        for role, own in {"gate": "w1", "down": "w2", "up": "w3"}.items():
            for expert, values in enumerate(tensors.pop(f"blk.{layer}.ffn_{role}_exps.weight")):
                tensors[f"blk.{layer}.mlp.experts.{expert}.{own}.weight"] = values
    result = folder(tensors, num_experts=EXPERTS, num_experts_per_tok=2, tie_word_embeddings=None)
    result.rename({r"ffn_gate_inp": "mlp.gate"})
    return result


VARIANTS = {
    "long_rope": Gguf(
        {**LLAMA_KEYS, **SCALES, "rope.scaling.type": "longrope", "rope.scaling.original_context_length": CONTEXT},
        {**LLAMA_ENDS, "rope_factors_long": 2 * FACTORS, "rope_factors_short": FACTORS},
        LLAMA_LAYER,
        folder=long_rope_folder,
    ),
    "experts_tied": Gguf(
        {**LLAMA_KEYS, **SCALES, "expert_count": EXPERTS, "expert_used_count": 2},
        {**LLAMA_ENDS, "output": None},
        EXPERT_LAYER,
        folder=experts_folder,
    ),
    "unstated_scales": Gguf(
        LLAMA_KEYS,
        LLAMA_ENDS,
        LLAMA_LAYER,
        llama_cpp=Differs(
            "llama.cpp has its default factor for logits upside down", correction=lambda x: x * (256 / WIDTH) ** 2
        ),
    ),
}
