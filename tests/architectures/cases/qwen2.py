from architectures.harness import IGNORED_WINDOW, WIDTH, Transformers
from architectures.publishing import legacy_rope, multimodal, renamed, settings, with_tensors, without

ROPE = {"rope_parameters": {"rope_theta": 500.0}}
WINDOW = {"use_sliding_window": True, "sliding_window": 41, "max_window_layers": 1}

VARIANTS = {
    "published": Transformers(
        "Qwen2ForCausalLM",
        {**ROPE, "tie_word_embeddings": True},
        publish=[legacy_rope, without("layer_types"), settings(sliding_window=41, max_window_layers=1)],
    ),
    "window": Transformers("Qwen2ForCausalLM", WINDOW, publish=[without("layer_types")], llama_cpp=IGNORED_WINDOW),
    "audio": Transformers(
        "Qwen2ForCausalLM",
        ROPE,
        publish=[
            multimodal("Qwen2AudioForConditionalGeneration", "qwen2_audio", {"^": "language_model."}),
            with_tensors({"audio_tower.conv1.bias": [8], "multi_modal_projector.linear.weight": [WIDTH, 8]}),
        ],
    ),
    "kormo": Transformers(
        "MistralForCausalLM",
        {**ROPE, "sliding_window": None},
        publish=[
            settings(architectures=["KORMoForCausalLM"], attention_bias=False),
            renamed({"input_layernorm": "pre_attention_layernorm", "post_attention_layernorm": "pre_mlp_layernorm"}),
        ],
    ),
}
