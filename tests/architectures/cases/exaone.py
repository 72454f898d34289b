import numpy as np
from architectures.harness import EPSILON, LAYERS, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, Gguf, assert_close
from architectures.publishing import llama_folder
from architectures.tasks import EXACT, Logits

NAMES = {
    r"^model\.embed_tokens": "transformer.wte",
    r"^model\.norm": "transformer.ln_f",
    r"^model\.layers": "transformer.h",
    r"input_layernorm": "ln_1",
    r"post_attention_layernorm": "ln_2",
    r"self_attn": "attn.attention",
    r"\.o_proj": ".out_proj",
    r"gate_proj": "c_fc_0",
    r"up_proj": "c_fc_1",
    r"down_proj": "c_proj",
}
# The fourth pair turns 0.99 times in this context and the third 2.15 times, so none is left to blend.
SCALING = {"factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 2.0, "original_max_position_embeddings": 64}
DIVISORS = np.array([1, 1, 1, 4, 4, 4, 4, 4], np.float32)


def folder(tensors):
    scaling = {"rope_type": "llama3", **SCALING} if tensors.pop("rope_freqs.weight", None) is not None else None
    result = llama_folder(tensors, "ExaoneForCausalLM", rope_scaling=scaling)
    del result.config["num_hidden_layers"], result.config["rms_norm_eps"]
    result.config |= {"num_layers": LAYERS, "layer_norm_epsilon": EPSILON, "activation_function": "silu"}
    result.rename(NAMES)
    return result


VARIANTS = {
    "plain": Gguf(LLAMA_KEYS, LLAMA_ENDS, LLAMA_LAYER, folder=folder),
    "scaled_tied": Gguf(LLAMA_KEYS, {**LLAMA_ENDS, "output": None, "rope_freqs": DIVISORS}, LLAMA_LAYER, folder=folder),
}


def check_epsilon_under_the_key_of_layer_norms(scratch):
    task = Logits(length=10)
    expected = VARIANTS["plain"].build("exaone", task, scratch).expected
    keys = {**LLAMA_KEYS, "attention.layer_norm_rms_epsilon": None, "attention.layer_norm_epsilon": EPSILON}
    variant = Gguf(keys, LLAMA_ENDS, LLAMA_LAYER)
    # llama.cpp needs the usual key, so its result on the plain file stands in.
    task.llama_cpp = lambda path: expected
    assert_close(task.inferrel(variant.build("exaone", task, scratch).gguf, *EXACT), expected)
