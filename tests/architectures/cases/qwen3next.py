from architectures.cases import qwen35
from architectures.cases.qwen35moe import EVERY_OTHER, EXPERTS
from architectures.experts import EXPERT_KEYS, EXPERT_WIDTH, expert_tensors, shared_tensors
from architectures.harness import KV_WIDTH, LLAMA_ENDS, LLAMA_KEYS, WIDTH, Gguf, Transformers
from architectures.publishing import legacy_rope, without

CONFIG = {**qwen35.TEXT, **EXPERTS, "rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5}}
KEY_HEADS, HEADS, HEAD = 2, 4, 16
KEYS = {
    **LLAMA_KEYS,
    **EXPERT_KEYS,
    "expert_feed_forward_length": EXPERT_WIDTH,
    "expert_shared_feed_forward_length": 56,
    "full_attention_interval": 2,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "ssm.conv_kernel": 4,
    "ssm.group_count": KEY_HEADS,
    "ssm.time_step_rank": HEADS,
    "ssm.state_size": HEAD,
    "ssm.inner_size": HEADS * HEAD,
}
DELTA = {
    "ssm_in": [2 * (KEY_HEADS + HEADS) * HEAD, WIDTH],
    "ssm_ba": [2 * HEADS, WIDTH],
    "ssm_conv1d": [(2 * KEY_HEADS + HEADS) * HEAD, 4],
    "ssm_dt.bias": [HEADS],
    "ssm_a.": [HEADS],
    "ssm_norm": [HEAD],
    "ssm_out": [WIDTH, HEADS * HEAD],
}
ATTENTION = {
    "attn_q": [2 * WIDTH, WIDTH],
    "attn_k": [KV_WIDTH, WIDTH],
    "attn_v": [KV_WIDTH, WIDTH],
    "attn_q_norm": [HEAD],
    "attn_k_norm": [HEAD],
    "attn_output": [WIDTH, WIDTH],
}
REST = {"attn_norm": [WIDTH], "post_attention_norm": [WIDTH], "ffn_gate_inp_shexp": [WIDTH]}
REST |= expert_tensors() | shared_tensors(56)

VARIANTS = {
    "published": Transformers(
        "Qwen3NextForCausalLM", CONFIG, publish=[legacy_rope, EVERY_OTHER, without("layer_types")]
    ),
    "one_projection": Gguf(KEYS, LLAMA_ENDS, lambda index: REST | (ATTENTION if index else DELTA)),
}
