from architectures.harness import GELU_TABLE, WIDTH, Differs, Transformers
from architectures.publishing import legacy_rope, multimodal, settings, with_tensors, without

TEXT = {
    "num_hidden_layers": 6,
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 41,
    "rope_parameters": {
        "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 2000.0},
        "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
    },
}
ALTERNATING = {
    **TEXT,
    "num_hidden_layers": 3,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
}

VARIANTS = {
    "capped": Transformers("Gemma3ForCausalLM", {**TEXT, "final_logit_softcapping": 3.0}, llama_cpp=GELU_TABLE),
    "own_scale_and_layers": Transformers(
        "Gemma3ForCausalLM",
        {**ALTERNATING, "query_pre_attn_scalar": 12},
        llama_cpp=Differs("llama.cpp reads neither a list of layer types nor the attention scale", rows=0),
    ),
    "published": Transformers(
        "Gemma3ForCausalLM",
        ALTERNATING,
        publish=[legacy_rope, without("layer_types"), settings(sliding_window_pattern=2)],
        llama_cpp=GELU_TABLE,
    ),
    "multimodal": Transformers(
        "Gemma3ForCausalLM",
        TEXT,
        publish=[
            legacy_rope,
            without("layer_types", "hidden_activation", "tie_word_embeddings"),
            multimodal("Gemma3ForConditionalGeneration", "gemma3", {"^": "language_model."}),
            with_tensors({"vision_tower.post_layernorm.weight": [8], "multi_modal_projector.weight": [8, WIDTH]}),
        ],
        llama_cpp=GELU_TABLE,
    ),
}
