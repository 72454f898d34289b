from architectures.harness import CONTEXT, EPSILON, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf
from architectures.publishing import llama_folder

VARIANTS = {
    "published": Gguf(
        {**LLAMA_KEYS, "attention.layer_norm_rms_epsilon": None, "attention.layer_norm_epsilon": EPSILON},
        {**LLAMA_ENDS, "output_norm.bias": [WIDTH]},
        {**LLAMA_LAYER, "attn_norm.bias": [WIDTH], "ffn_norm.bias": [WIDTH]},
        folder=lambda tensors: llama_folder(tensors, "OrionForCausalLM", max_sequence_length=CONTEXT),
    ),
}
