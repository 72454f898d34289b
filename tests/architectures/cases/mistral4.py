from architectures.cases.deepseek2 import EXPERTS, YARN
from architectures.harness import Transformers
from architectures.publishing import multimodal, with_tensors

CONFIG = {**EXPERTS, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.4}}

VARIANTS = {
    "text": Transformers("Mistral4ForCausalLM", {**CONFIG, "first_k_dense_replace": 1, "norm_topk_prob": False}),
    "published": Transformers(
        "Mistral4ForCausalLM",
        CONFIG,
        publish=[
            multimodal("Mistral3ForConditionalGeneration", "mistral3", {"^": "language_model."}),
            with_tensors({"vision_tower.ln_pre.weight": [8], "multi_modal_projector.norm.weight": [8]}),
        ],
    ),
}
