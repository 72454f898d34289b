from architectures.harness import WIDTH, Differs, Transformers

ROPE = {"rope_type": "default", "rope_theta": 500.0, "mrope_interleaved": True}
TOWER = {"depth": 1, "hidden_size": 16, "num_heads": 2, "intermediate_size": 16, "out_hidden_size": WIDTH}
UNCLAIMED = Differs("llama.cpp does not turn the slowest pairs if RoPE's sections are unequal, as published", rows=1)


def variant(sections, **options):
    config = {
        "text_config": {"head_dim": 32, "rope_parameters": {**ROPE, "mrope_section": sections}},
        "vision_config": {**TOWER, "num_position_embeddings": 4, "deepstack_visual_indexes": [0]},
        "tie_word_embeddings": True,
    }
    return Transformers("Qwen3VLForConditionalGeneration", config, **options)


VARIANTS = {"even": variant([6, 5, 5]), "published": variant([8, 4, 4], llama_cpp=UNCLAIMED)}
