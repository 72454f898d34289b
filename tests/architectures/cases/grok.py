from architectures.experts import COUNT, EXPERT_KEYS, NO_MLP, USED, expert_tensors, unstack
from architectures.harness import GELU_TABLE, INNER, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder

# llama.cpp renormalises the experts' weights, and the authors do not. The norm after them cancels that, but for its
# epsilon.
EPSILON = 1e-9
KEYS = {**LLAMA_KEYS, **EXPERT_KEYS, "attention.layer_norm_rms_epsilon": EPSILON}
FACTORS = {
    "embedding_scale": 3.0,
    "logit_scale": 0.7,
    "attention.output_scale": 0.4,
    "attn_logit_softcapping": 2.0,
    "final_logit_softcapping": 3.0,
}
LAYER = {**LLAMA_LAYER, **NO_MLP, **expert_tensors(INNER), "attn_output_norm": [WIDTH], "layer_output_norm": [WIDTH]}


def folder(tensors):
    config = {
        "num_local_experts": COUNT,
        "num_experts_per_tok": USED,
        "rms_norm_eps": EPSILON,
        "embedding_multiplier_scale": 3.0,
        "output_multiplier_scale": 0.7,
        "attn_output_multiplier": 0.4,
        "attn_logit_softcapping": 2.0,
        "final_logit_softcapping": 3.0,
    }
    result = unstack(llama_folder(tensors, "GrokForCausalLM", **config))
    result.rename(
        {
            "model.embed_tokens": "transformer.in_out_embed",
            "model.norm": "transformer.rms_norm",
            "model.layers": "transformer.decoder_layer",
            "self_attn": "multi_head_attention",
            r"\.q_proj": ".query",
            r"\.k_proj": ".key",
            r"\.v_proj": ".value",
            r"\.o_proj": ".linear",
            "input_layernorm": "rms_norm",
            "attn_output_norm": "rms_norm_1",
            "post_attention_layernorm": "rms_norm_2",
            "layer_output_norm": "rms_norm_3",
            r"mlp\.gate": "router",
            r"mlp\.experts": "moe",
            "gate_proj": "linear",
            "up_proj": "linear_v",
            "down_proj": "linear_1",
        }
    )
    return result


VARIANTS = {
    # Gates this wide pass beyond llama.cpp's table of GELU, so that all else is compared exactly.
    "published": Gguf({**KEYS, **FACTORS}, LLAMA_ENDS, LAYER, weights={"*ffn_gate_exps*": (0, 100)}, folder=folder),
    "factors_unstated": Gguf(KEYS, LLAMA_ENDS, LAYER, weights={"token_embd*": (0, 0.02)}, llama_cpp=GELU_TABLE),
}
