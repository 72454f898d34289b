from architectures.harness import HEAD_WIDTH, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import gpt2_names, joined, llama_folder, without

GATED = 256  # two thirds of four times the width, rounded up to a multiple of 256


def published(tensors):
    folder = llama_folder(tensors, "GPTRefactForCausalLM")
    for step in (
        joined("kv", "k_proj", "v_proj"),
        joined("gate_up_proj", "gate_proj", "up_proj"),
        gpt2_names,
        without("n_inner"),
    ):
        step(folder)
    folder.rename({"q_proj": "q", r"^transformer\.ln_f": "ln_f"})
    return folder


VARIANTS = {
    "published": Gguf(
        {**LLAMA_KEYS, "rope.freq_base": None, "attention.head_count_kv": 1, "feed_forward_length": GATED},
        LLAMA_ENDS,
        {
            **LLAMA_LAYER,
            "attn_k": [HEAD_WIDTH, WIDTH],
            "attn_v": [HEAD_WIDTH, WIDTH],
            "ffn_gate": [GATED, WIDTH],
            "ffn_up": [GATED, WIDTH],
            "ffn_down": [WIDTH, GATED],
        },
        folder=published,
    ),
}
