from architectures.experts import COUNT, EXPERT_KEYS, EXPERT_WIDTH, NO_MLP, USED, expert_tensors, unstack
from architectures.harness import IGNORED_WINDOW, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, Gguf
from architectures.publishing import llama_folder

KEYS = {**LLAMA_KEYS, **EXPERT_KEYS, "expert_feed_forward_length": EXPERT_WIDTH}
LAYER = {**LLAMA_LAYER, **NO_MLP, **expert_tensors()}
CONFIG = {"moe_num_primary_experts": COUNT, "moe_num_active_primary_experts": USED, "moe_ffn_hidden_size": EXPERT_WIDTH}


def folder_with(**config):
    def folder(tensors):
        result = unstack(llama_folder(tensors, "SmallThinkerForCausalLM", **CONFIG, **config), "block_sparse_moe")
        result.rename({r"moe\.gate": "moe.primary_router", r"(gate|up|down)_proj": r"\1"})
        return result

    return folder


VARIANTS = {
    "sigmoid": Gguf(
        {**KEYS, "expert_gating_func": 2},
        LLAMA_ENDS,
        LAYER,
        folder=folder_with(rope_layout=[1, 1], sliding_window_layout=[0, 0]),
    ),
    "sliding": Gguf(
        {**KEYS, "expert_gating_func": 1, "attention.sliding_window": 41},
        LLAMA_ENDS,
        LAYER,
        folder=folder_with(
            rope_layout=[0, 1],
            sliding_window_layout=[0, 1],
            sliding_window_size=41,
            moe_primary_router_apply_softmax=True,
        ),
        llama_cpp=IGNORED_WINDOW,
    ),
}
