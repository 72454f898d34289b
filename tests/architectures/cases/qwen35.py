from architectures.harness import WIDTH, Transformers
from architectures.publishing import multimodal, with_tensors

TEXT = {
    "num_hidden_layers": 4,
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 500.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [3, 3, 2],
        "mrope_interleaved": True,
    },
}

VARIANTS = {
    "text": Transformers("Qwen3_5ForCausalLM", TEXT),
    "multimodal": Transformers(
        "Qwen3_5ForCausalLM",
        {**TEXT, "linear_num_value_heads": 2, "tie_word_embeddings": True},
        publish=[
            multimodal(
                "Qwen3_5ForConditionalGeneration", "qwen3_5", {r"^model\.(language_model\.)?": "model.language_model."}
            ),
            with_tensors({"model.visual.merger.norm.weight": [8], "mtp.fc.weight": [WIDTH, 2 * WIDTH]}),
        ],
    ),
}
