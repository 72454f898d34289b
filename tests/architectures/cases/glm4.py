from architectures.harness import LAYERS, WIDTH, Transformers
from architectures.publishing import legacy_rope, with_tensors, without

TOWER = {"depth": 1, "hidden_size": 16, "num_heads": 2, "intermediate_size": 16, "out_hidden_size": WIDTH}


def with_vision(class_name, text, rope, **options):
    text = {**text, "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, **rope}}
    return Transformers(class_name, {"text_config": text, "vision_config": TOWER}, **options)


VARIANTS = {
    "published": Transformers(
        "Glm4ForCausalLM",
        {"head_dim": 32, "rope_parameters": {"rope_theta": 500.0}},
        publish=[legacy_rope, without("partial_rotary_factor")],
    ),
    "vision": with_vision(
        "Glm4vForConditionalGeneration", {}, {"partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]}
    ),
    "ocr": with_vision(
        "GlmOcrForConditionalGeneration",
        {"head_dim": 32, "num_nextn_predict_layers": 1},
        {"mrope_section": [4, 6, 6]},
        publish=[with_tensors({f"model.language_model.layers.{LAYERS}.enorm.weight": [WIDTH]})],
    ),
}
