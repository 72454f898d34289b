from architectures.cases import qwen35
from architectures.experts import COUNT, EXPERT_WIDTH, USED
from architectures.harness import WIDTH, Transformers
from architectures.publishing import multimodal, settings, with_tensors

EXPERTS = {
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "num_experts": COUNT,
    "num_experts_per_tok": USED,
    "moe_intermediate_size": EXPERT_WIDTH,
    "shared_expert_intermediate_size": 56,
}
EVERY_OTHER = settings(full_attention_interval=2)
NESTED = {r"^model\.(language_model\.)?": "model.language_model."}

VARIANTS = {
    "published": Transformers(
        "Qwen3_5MoeForCausalLM",
        {**qwen35.TEXT, **EXPERTS},
        original_format=False,
        publish=[
            EVERY_OTHER,
            multimodal("Qwen3_5MoeForConditionalGeneration", "qwen3_5_moe", NESTED),
            with_tensors({"model.visual.merger.norm.weight": [8], "mtp.fc.weight": [WIDTH, 2 * WIDTH]}),
        ],
    ),
}
