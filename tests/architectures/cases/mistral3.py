from architectures.harness import LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, WIDTH, Gguf, Transformers
from architectures.publishing import legacy_rope, multimodal, with_tensors
from architectures.tasks import Logits
from support.program import attempt, inferrel

YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
SHARPENED = {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.4}
WRAPPED = [
    legacy_rope,
    multimodal("Mistral3ForConditionalGeneration", "mistral3", {"^": "language_model."}),
    lambda folder: folder.config.update(vision_config={"hidden_size": 8}),
    with_tensors({"vision_tower.ln_pre.weight": [8], "multi_modal_projector.linear_1.weight": [WIDTH, 8]}),
]

# As llama.cpp's converter states the same.
KEYS = {
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 8.0,
    "rope.scaling.original_context_length": 32,
    "rope.scaling.yarn_log_multiplier": 1.0,
    "attention.temperature_scale": 0.4,
    "general.tags": ["image-text-to-text"],
}

VARIANTS = {
    "gguf": Gguf(LLAMA_KEYS | KEYS, LLAMA_ENDS, LLAMA_LAYER),
    "ministral": Transformers(
        "Ministral3ForCausalLM", {"head_dim": 32, "tie_word_embeddings": True, "rope_parameters": SHARPENED}
    ),
    "small": Transformers(
        "MistralForCausalLM", {"sliding_window": None, "rope_parameters": {"rope_theta": 500.0}}, publish=WRAPPED
    ),
}


def check_that_it_says_images_are_not_supported(scratch):
    folder = VARIANTS["small"].build("mistral3", Logits(length=1), scratch).folder
    inferrel("convert", folder, "-o", scratch / "converted.gguf")
    tagged = VARIANTS["gguf"].build("mistral3", Logits(length=1), scratch).gguf
    for path in (folder, scratch / "converted.gguf", tagged):
        result = attempt("run", path, "-p", "x", "-n", 1)
        assert result.returncode == 0 and "Images and sound are not supported" in result.stderr
