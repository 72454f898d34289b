import gguf
from architectures.experts import (
    EXPERT_KEYS,
    EXPERT_WIDTH,
    LATENT_CONFIG,
    LATENT_KEYS,
    LATENT_LAYER,
    PLAIN,
    TURNED,
    expert_tensors,
    shared_tensors,
)
from architectures.harness import (
    EPSILON,
    HEADS,
    LLAMA_ENDS,
    TINY_KEYS,
    WIDTH,
    Differs,
    Gguf,
    Transformers,
    assert_close,
)
from architectures.publishing import legacy_rope, multimodal, settings, with_tensors
from architectures.tasks import EXACT, Logits
from support.models import write_gguf

YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 4.0, "original_max_position_embeddings": 64}
EXPERTS = {
    **LATENT_CONFIG,
    "q_lora_rank": 24,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": EXPERT_WIDTH,
    "n_shared_experts": 2,
    "routed_scaling_factor": 1.7,
}
DENSE_FIRST = {**EXPERTS, "first_k_dense_replace": 1}
GROUPS = {"n_group": 4, "topk_group": 2}
DRAFT_LAYER = [settings(num_nextn_predict_layers=1), with_tensors({"model.layers.2.enorm.weight": [WIDTH]})]


def unsplit(keys=None, layer=None):
    """A file from before llama.cpp absorbed the expansion."""
    return Gguf(
        {
            **LATENT_KEYS,
            **EXPERT_KEYS,
            "attention.q_lora_rank": 24,
            "expert_feed_forward_length": EXPERT_WIDTH,
            "expert_shared_count": 1,
            **(keys or {}),
        },
        LLAMA_ENDS,
        {
            **LATENT_LAYER,
            "attn_q_a": [24, WIDTH],
            "attn_q_a_norm": [24],
            "attn_q_b": [HEADS * (PLAIN + TURNED), 24],
            **expert_tensors(),
            **shared_tensors(EXPERT_WIDTH),
            **(layer or {}),
        },
    )


VARIANTS = {
    "v2": Transformers(
        "DeepseekV2ForCausalLM",
        {**DENSE_FIRST, "rope_parameters": {**YARN, "mscale": 0.707, "mscale_all_dim": 0.707}},
        publish=[legacy_rope],
    ),
    "v2_grouped_lite": Transformers(
        "DeepseekV2ForCausalLM",
        {**EXPERTS, **GROUPS, "topk_method": "group_limited_greedy", "q_lora_rank": None, "rms_norm_eps": EPSILON},
        llama_cpp=Differs("llama.cpp judges groups by two experts, and knows direct queries by the depth", rows=0),
    ),
    "v3": Transformers(
        "DeepseekV3ForCausalLM",
        {**DENSE_FIRST, **GROUPS, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0}},
        publish=[legacy_rope, *DRAFT_LAYER],
    ),
    "kimi_vl": Transformers(
        "DeepseekV3ForCausalLM",
        {**DENSE_FIRST, "n_group": 1, "topk_group": 1, "norm_topk_prob": False},
        publish=[
            multimodal("KimiVLForConditionalGeneration", "kimi_vl", {"^": "language_model."}),
            with_tensors({"vision_tower.patch_embed.proj.bias": [8]}),
        ],
    ),
    "glm": Transformers("Glm4MoeLiteForCausalLM", EXPERTS, original_format=False),
    "youtu": Transformers("YoutuForCausalLM", {**LATENT_CONFIG, "q_lora_rank": 24}),
    "unsplit": unsplit({"attention.temperature_scale": 0.4, "attention.temperature_length": 41}),
}


def check_a_quantized_expansion_acts_as_its_values(scratch):
    """Its key part is used transposed, which blocks cannot be."""
    task, variant, kind = Logits(), unsplit(), gguf.GGMLQuantizationType.Q8_0
    tensors = {name: variant.tensor(name, shape) for name, shape in variant.shapes(2)}
    blocks = {name: gguf.quantize(values, kind) for name, values in tensors.items() if "attn_kv_b" in name}
    decoded = {name: gguf.dequantize(values, kind) for name, values in blocks.items()}
    keys = {**TINY_KEYS, **variant.keys}
    quantized = write_gguf(
        scratch / "blocks.gguf", "deepseek2", keys, tensors | {name: (values, kind) for name, values in blocks.items()}
    )
    plain = write_gguf(scratch / "plain.gguf", "deepseek2", keys, tensors | decoded)
    assert_close(task.inferrel(quantized, *EXACT), task.inferrel(plain, *EXACT))
