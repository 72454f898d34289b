import numpy as np
from architectures.harness import (
    HEAD_WIDTH,
    HEADS,
    INNER,
    KV_HEADS,
    KV_WIDTH,
    LLAMA_ENDS,
    LLAMA_KEYS,
    WIDTH,
    Gguf,
    assert_close,
)
from architectures.publishing import llama_folder
from architectures.tasks import EXACT, Logits

SCAN_HEADS, STATE, RANK = 6, 12, 64
SCAN_WIDTH = SCAN_HEADS * HEAD_WIDTH
KEYS = {
    **LLAMA_KEYS,
    "attention.head_count_kv": [0, KV_HEADS],
    "attention.key_length": HEAD_WIDTH,
    "attention.value_length": HEAD_WIDTH,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "ssm.conv_kernel": 3,
    "ssm.inner_size": SCAN_WIDTH,
    "ssm.state_size": STATE,
    "ssm.time_step_rank": SCAN_HEADS,
    "ssm.group_count": 0,
}
SCAN = {
    "ssm_in": [2 * SCAN_WIDTH, WIDTH],
    "ssm_conv1d": [SCAN_WIDTH, 3],
    "ssm_x": [2 * STATE + RANK, SCAN_WIDTH],
    "ssm_dt+bias": [SCAN_HEADS, RANK],
    "ssm_a.": [SCAN_HEADS],
    "ssm_d.": [SCAN_HEADS],
    "ssm_dt_norm.": [RANK],
    "ssm_b_norm.": [STATE],
    "ssm_c_norm.": [STATE],
    "ssm_out": [WIDTH, SCAN_WIDTH],
}
ATTENTION = {
    "attn_qkv": [WIDTH + 2 * KV_WIDTH, WIDTH],
    "attn_q_norm": [HEADS, HEAD_WIDTH],
    "attn_k_norm": [KV_HEADS, HEAD_WIDTH],
    "attn_output": [WIDTH, WIDTH],
}
REST = {
    "attn_norm": [WIDTH],
    "post_attention_norm.": [WIDTH],
    "ffn_norm": [WIDTH],
    "ffn_up": [2 * INNER, WIDTH],
    "ffn_down": [WIDTH, INNER],
    "post_ffw_norm.": [WIDTH],
}
OFFSETS = {
    "attn_norm.weight": 1,
    "ffn_norm.weight": 1,
    "output_norm.weight": 1,
    "post_attention_norm": 1 / 5,
    "post_ffw_norm": 5**-1.5,
}
CONFIG = {
    "rms_norm_eps": 1e-6,
    "rope_theta": 77.0,
    "rope_local_theta": LLAMA_KEYS["rope.freq_base"],
    "full_attention_idx": [],
    "hidden_size_per_head": HEAD_WIDTH,
    "mamba_num_heads": SCAN_HEADS,
    "mamba_d_state": STATE,
    "mamba_d_conv": 3,
}
NAMES = {
    "layers": "layers.layers",
    "input_layernorm": "pre_mixer_norm",
    "post_attention_layernorm": "pre_mlp_norm",
    "post_attention_norm": "post_mixer_norm.weight",
    "post_ffw_norm": "post_mlp_norm.weight",
    "up_proj": "gate_up_proj",
    "self_attn": "mixer",
    "attn_qkv": "mixer.qkv_proj",
    r"attn_([qk])_norm\.weight": r"mixer.\1_weight",
    r"ssm_(in|out)\.": r"mixer.\1_proj.",
    "ssm_conv1d": "mixer.conv1d",
    "ssm_x": "mixer.bcdt_proj",
    "ssm_dt.weight": "mixer.dt_proj.weight",
    "ssm_dt.bias": "mixer.dt_bias",
    "ssm_dt_norm": "mixer.dt_norm_weight",
    "ssm_b_norm": "mixer.B_norm_weight",
    "ssm_c_norm": "mixer.C_norm_weight",
    "ssm_a": "mixer.A_log",
    "ssm_d": "mixer.D",
}


def plamo(**config):
    def folder(tensors):
        for ending, offset in OFFSETS.items():
            tensors |= {name: values - offset for name, values in tensors.items() if name.endswith(ending)}
        tensors["blk.0.ssm_a"] = np.log(-tensors["blk.0.ssm_a"])
        tensors["blk.0.ssm_conv1d.weight"] = tensors["blk.0.ssm_conv1d.weight"][:, None]
        result = llama_folder(tensors, "Plamo2ForCausalLM", **CONFIG | config)
        result.rename(NAMES)
        return result

    near_one = {"*_norm": (1, 0.3), "*.attn_[qk]_norm.weight": (1, 0.3)}
    return Gguf(KEYS, LLAMA_ENDS, lambda index: REST | (ATTENTION if index else SCAN), folder=folder, weights=near_one)


VARIANTS = {"published": plamo()}


def check_a_window_holds_that_many_earlier_tokens_except_in_full_layers(scratch):
    task = Logits()
    built = plamo(attention_window_size=41).build("plamo2", task, scratch)
    result = task.inferrel(built.folder, *EXACT)
    assert_close(result[:42], built.expected[:42])
    assert np.abs(result[42] - built.expected[42]).max() > 1e-3
    full = plamo(attention_window_size=41, full_attention_idx=[1], rope_theta=500.0, rope_local_theta=77.0)
    assert_close(task.inferrel(full.build("plamo2", task, scratch).folder, *EXACT), built.expected)
