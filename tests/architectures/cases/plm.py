from architectures.experts import LATENT_CONFIG, LATENT_KEYS, LATENT_LAYER, PLAIN, TURNED
from architectures.harness import HEADS, INNER, LLAMA_ENDS, WIDTH, Gguf
from architectures.publishing import llama_folder


def folder(tensors):
    result = llama_folder(tensors, "PLMForCausalLM", **LATENT_CONFIG, hidden_act="relu2")
    result.rename(
        {
            "attn_kv_a_mqa": "self_attn.kv_a_proj_with_mqa",
            "attn_kv_a_norm": "self_attn.kv_a_layernorm",
            "attn_kv_b": "self_attn.kv_b_proj",
        }
    )
    return result


LAYER = {
    **LATENT_LAYER,
    "attn_q": [HEADS * (PLAIN + TURNED), WIDTH],
    "ffn_up": [INNER, WIDTH],
    "ffn_down": [WIDTH, INNER],
}

VARIANTS = {"published": Gguf(LATENT_KEYS, {**LLAMA_ENDS, "output": None}, LAYER, folder=folder)}
