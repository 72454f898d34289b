from architectures.cases.deepseek2 import DRAFT_LAYER
from architectures.experts import GROUPED_EXPERTS
from architectures.harness import Transformers
from architectures.publishing import legacy_rope, multimodal, with_tensors

GLM = {**GROUPED_EXPERTS, "head_dim": 32, "attention_bias": True, "rope_parameters": {"rope_theta": 500.0}}


def with_sections(folder):
    folder.config["rope_parameters"]["mrope_section"] = [2, 3, 3]


VARIANTS = {
    "published": Transformers("Glm4MoeForCausalLM", {**GLM, "use_qk_norm": True}, publish=[legacy_rope, *DRAFT_LAYER]),
    "vision": Transformers(
        "Glm4MoeForCausalLM",
        GLM,
        publish=[
            with_sections,
            multimodal("Glm4vMoeForConditionalGeneration", "glm4v_moe", {r"^model\.": "model.language_model."}),
            with_tensors({"model.visual.post_layernorm.weight": [8]}),
        ],
    ),
    "solar": Transformers("SolarOpenForCausalLM", {**GROUPED_EXPERTS, "head_dim": 32}),
}
