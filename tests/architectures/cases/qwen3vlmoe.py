from architectures.experts import COUNT, USED
from architectures.harness import WIDTH, Transformers
from architectures.publishing import multimodal, with_tensors

TEXT = {
    "head_dim": 32,
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": WIDTH // 2,  # which makes the stack of gates and up projections square
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [6, 5, 5]},
}
VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1, "out_hidden_size": WIDTH}
VISION |= {"patch_size": 2, "num_position_embeddings": 4, "deepstack_visual_indexes": []}


def inputs_first(folder):
    folder.tensors = {
        name: each.swapaxes(1, 2) if ".experts." in name else each for name, each in folder.tensors.items()
    }


def as_thinker(folder):
    multimodal("Qwen3OmniMoeForConditionalGeneration", "qwen3_omni_moe", {"^": "thinker."})(folder)
    folder.config["thinker_config"] = {"text_config": folder.config.pop("text_config")}


def vision(**options):
    config = {"text_config": TEXT, "vision_config": VISION}
    return Transformers("Qwen3VLMoeForConditionalGeneration", config, original_format=False, **options)


VARIANTS = {
    "published": vision(publish=[inputs_first]),
    "saved_again": vision(),
    "omni": Transformers(
        "Qwen3MoeForCausalLM",
        {**TEXT, "norm_topk_prob": True},
        publish=[as_thinker, with_tensors({"talker.codec_head.weight": [8], "thinker.audio_tower.ln_post.bias": [8]})],
    ),
}
