from architectures.harness import Differs, Transformers
from architectures.publishing import legacy_rope, multimodal, settings, with_tensors

SCALING = {"factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
ROPE = {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **SCALING}}
FULL, SLIDING = "full_attention", "sliding_attention"

VARIANTS = {
    "small": Transformers(
        "Exaone4ForCausalLM",
        {**ROPE, "sliding_window": None, "layer_types": [FULL, FULL], "tie_word_embeddings": True},
        publish=[legacy_rope],
    ),
    "windows": Transformers(
        "Exaone4ForCausalLM",
        {**ROPE, "sliding_window": 41, "layer_types": [SLIDING, FULL]},
        publish=[
            settings(sliding_window_pattern="LG"),
            multimodal("Exaone4_5_ForConditionalGeneration", "exaone4_5", {"^model": "model.language_model"}),
            with_tensors({"model.visual.merger.ln_q.weight": [8], "mtp.norm.weight": [8]}),
        ],
        llama_cpp=Differs("llama.cpp has the window only in a model of 64 layers", rows=0),
    ),
}
