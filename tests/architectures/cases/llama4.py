from architectures.experts import EXPERT_WIDTH
from architectures.harness import INNER, Differs, Transformers
from architectures.publishing import legacy_rope, multimodal, settings, with_tensors, without

LLAMA3 = {"rope_type": "llama3", "factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
TEXT = {
    "num_hidden_layers": 4,
    "head_dim": 16,
    "num_local_experts": 5,
    "intermediate_size": EXPERT_WIDTH,
    "intermediate_size_mlp": INNER,
    "rope_parameters": {**LLAMA3, "rope_theta": 500.0, "original_max_position_embeddings": 64},
}
SHORT = {**TEXT, "attention_chunk_size": 50, "floor_scale": 41, "attn_scale": 0.4}
FIXED_LENGTHS = Differs("llama.cpp fixes the lengths of chunks and of the temperature at 8192", rows=40)

VARIANTS = {
    "published": Transformers(
        "Llama4ForCausalLM",
        {**SHORT, "interleave_moe_layer_step": 2},
        publish=[
            legacy_rope,
            without("layer_types"),
            settings(no_rope_layers=[], attn_temperature_tuning=4),
            multimodal("Llama4ForConditionalGeneration", "llama4", {"^": "language_model."}),
            with_tensors({"vision_model.class_embedding": [8]}),
        ],
        llama_cpp=FIXED_LENGTHS,
    ),
    "own_layers": Transformers(
        "Llama4ForCausalLM",
        {
            **SHORT,
            "num_hidden_layers": 3,
            "no_rope_layers": [0, 1, 1],
            "layer_types": ["full_attention", "chunked_attention", "full_attention"],
            "use_qk_norm": False,
            "attn_temperature_tuning": False,
            "num_experts_per_tok": 2,
        },
        llama_cpp=Differs("llama.cpp reads none of these settings", rows=0),
    ),
}
