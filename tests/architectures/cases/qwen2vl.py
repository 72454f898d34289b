from architectures.harness import WIDTH, Differs, Transformers
from architectures.publishing import legacy_rope

SECTIONS = {"mrope_section": [2, 3, 3]}
TEXT = {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0, **SECTIONS}}
TOWER = {"depth": 1, "hidden_size": 16, "num_heads": 2}


def flat_config(folder):
    """As published: the text model's settings stand at the top."""
    folder.config |= folder.config.pop("text_config")
    legacy_rope(folder)
    folder.config["rope_scaling"] = {"type": "mrope", **SECTIONS}


VARIANTS = {
    "published": Transformers(
        "Qwen2VLForConditionalGeneration",
        {"text_config": {**TEXT, "rms_norm_eps": 1e-12}, "vision_config": {**TOWER, "embed_dim": 16}},
        publish=[flat_config],
    ),
    "version_2_5": Transformers(
        "Qwen2_5_VLForConditionalGeneration",
        {
            "text_config": TEXT,
            "vision_config": {**TOWER, "intermediate_size": 16, "out_hidden_size": WIDTH},
            "tie_word_embeddings": True,
        },
        original_format=False,
        llama_cpp=Differs("llama.cpp takes the norms' epsilon as 0", rows=0),
    ),
}
