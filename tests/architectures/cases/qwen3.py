from architectures.harness import IGNORED_WINDOW, Differs, Transformers
from architectures.publishing import legacy_rope, without

WINDOW = {"head_dim": 16, "use_sliding_window": True, "sliding_window": 41, "max_window_layers": 1}

VARIANTS = {
    "biases": Transformers(
        "Qwen3ForCausalLM",
        {"head_dim": 32, "attention_bias": True},
        llama_cpp=Differs("llama.cpp has no bias after attention", rows=0),
    ),
    "published": Transformers(
        "Qwen3ForCausalLM",
        {"tie_word_embeddings": True, "rope_parameters": {"rope_theta": 500.0}},
        publish=[legacy_rope, without("head_dim", "layer_types")],
    ),
    "window": Transformers("Qwen3ForCausalLM", WINDOW, llama_cpp=IGNORED_WINDOW),
    "window_by_depth": Transformers(
        "Qwen3ForCausalLM", WINDOW, publish=[without("layer_types")], llama_cpp=IGNORED_WINDOW
    ),
}
