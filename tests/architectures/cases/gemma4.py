from architectures.experts import COUNT, EXPERT_WIDTH, USED
from architectures.harness import GELU_TABLE, WIDTH, Transformers
from architectures.publishing import multimodal, settings, with_tensors, without
from support.byte_tokenizer import VOCABULARY

SLIDING, FULL = "sliding_attention", "full_attention"
TEXT = {
    "layer_types": [SLIDING, FULL],
    "head_dim": 16,
    "global_head_dim": 32,
    "sliding_window": 41,
    "final_logit_softcapping": 3.0,
    "rope_parameters": {
        SLIDING: {"rope_type": "default", "rope_theta": 300.0},
        FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 2000.0},
    },
}
KEYS_AS_VALUES = {**TEXT, "attention_k_eq_v": True, "num_global_key_value_heads": 1}
LAYER_EMBEDDINGS = {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": VOCABULARY}
SHARING = {
    **TEXT,
    "num_hidden_layers": 6,
    "layer_types": [SLIDING, FULL, SLIDING, FULL, SLIDING, FULL],
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    **LAYER_EMBEDDINGS,
}
EXPERTS = {
    **KEYS_AS_VALUES,
    **LAYER_EMBEDDINGS,
    "enable_moe_block": True,
    "num_experts": COUNT,
    "top_k_experts": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
}
# Scores have no scale, so the queries' norm must keep them in range, as it does in trained models.
CALM = {"*.q_norm.weight": (0.25, 0.08)}
# Gates this wide pass beyond llama.cpp's table of GELU, whose errors add up over layers and change routes.
WIDE_GATES = dict.fromkeys(["*.gate_proj.weight", "*.gate_up_proj", "*.per_layer_input_gate.weight"], (0, 100))
PUBLISHED = [
    without("per_layer_config"),
    settings(global_head_dim=32),
    # A layer that shares keys may still store projections for them.
    with_tensors({"model.layers.5.self_attn.k_proj.weight": [64, WIDTH]}),
    multimodal("Gemma4ForConditionalGeneration", "gemma4", {"^model": "model.language_model"}),
    with_tensors(
        {"model.audio_tower.output_proj.bias": [8], "model.embed_vision.embedding_projection.weight": [WIDTH, 8]}
    ),
]

VARIANTS = {
    "sharing": Transformers("Gemma4ForCausalLM", SHARING, weights=CALM | WIDE_GATES, publish=PUBLISHED),
    "experts": Transformers("Gemma4ForCausalLM", EXPERTS, weights=CALM | WIDE_GATES),
    "plain": Transformers(
        "Gemma4ForCausalLM",
        TEXT | LAYER_EMBEDDINGS,
        weights=CALM | {"*.gate_proj.weight": (0, 100)},
        llama_cpp=GELU_TABLE,
    ),
    "unified": Transformers("Gemma4UnifiedForCausalLM", KEYS_AS_VALUES, weights=CALM, llama_cpp=GELU_TABLE),
}
