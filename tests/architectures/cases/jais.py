import numpy as np
from architectures.harness import (
    EPSILON,
    HEADS,
    INNER,
    WIDTH,
    Gguf,
)
from architectures.publishing import (
    gpt2_names,
    llama_folder,
)
from support.byte_tokenizer import VOCABULARY

EMBEDDING_SCALE, HEAD_SCALE = 3.0, 0.25
TABLE = np.random.default_rng(0).normal(0, 0.3, [VOCABULARY, WIDTH]).astype(np.float32)
ENDS = {"token_embd": TABLE * EMBEDDING_SCALE, "output_norm+bias": [WIDTH], "output": TABLE * HEAD_SCALE}
LAYER = {
    "attn_norm+bias": [WIDTH],
    "attn_qkv+bias": [3 * WIDTH, WIDTH],
    "attn_output+bias": [WIDTH, WIDTH],
    "ffn_norm+bias": [WIDTH],
    "ffn_gate+bias": [INNER, WIDTH],
    "ffn_up+bias": [INNER, WIDTH],
    "ffn_down+bias": [WIDTH, INNER],
}


def jais(head, **config):
    def published(tensors):
        del tensors["output.weight"]
        tensors = {name: values.T for name, values in tensors.items()} | {"token_embd.weight": TABLE, **head}
        folder = llama_folder(
            tensors, "JAISLMHeadModel", activation_function="swiglu", position_embedding_type="alibi", **config
        )
        gpt2_names(folder)
        folder.rename({"attn_qkv": "attn.c_attn", "gate_proj": "c_fc2", "up_proj": "c_fc"})
        folder.tensors["transformer.relative_pe.slopes"] = np.exp2(
            -8 * np.arange(1, HEADS + 1, dtype=np.float32) / HEADS
        )[:, None]
        return folder

    return Gguf(
        {"attention.layer_norm_epsilon": EPSILON, "attention.max_alibi_bias": 8.0}, ENDS, LAYER, folder=published
    )


VARIANTS = {
    "first_names": jais(
        {"output.weight": TABLE}, embeddings_scale=EMBEDDING_SCALE, width_scale=HEAD_SCALE, scale_qk_dot_by_d=True
    ),
    "later_names_tied": jais(
        {},
        mup_embeddings_scale=EMBEDDING_SCALE,
        mup_output_alpha=2.0,
        mup_width_scale=HEAD_SCALE / 2,
        mup_scale_qk_dot_by_d=True,
    ),
}
