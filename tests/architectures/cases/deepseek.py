from architectures.experts import (
    COUNT,
    EXPERT_KEYS,
    EXPERT_WIDTH,
    NO_MLP,
    USED,
    expert_tensors,
    shared_tensors,
    unstack,
)
from architectures.harness import HEAD_WIDTH, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, Gguf
from architectures.publishing import llama_folder, rope_in_halves

KEYS = {
    **LLAMA_KEYS,
    **EXPERT_KEYS,
    "expert_feed_forward_length": EXPERT_WIDTH,
    "expert_shared_count": 2,
    "leading_dense_block_count": 1,
}
CONFIG = {
    "n_routed_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
    "n_shared_experts": 2,
    "first_k_dense_replace": 1,
    "scoring_func": "softmax",
}
SPARSE = {**LLAMA_LAYER, **NO_MLP, **expert_tensors(), **shared_tensors(2 * EXPERT_WIDTH)}


def folder(tensors):
    return unstack(llama_folder(rope_in_halves(tensors, HEAD_WIDTH), "DeepseekForCausalLM", **CONFIG))


VARIANTS = {"published": Gguf(KEYS, LLAMA_ENDS, lambda index: SPARSE if index else LLAMA_LAYER, folder=folder)}
