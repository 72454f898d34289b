from architectures.harness import Differs, Transformers
from architectures.publishing import legacy_rope

VARIANTS = {
    "published": Transformers(
        "CohereForCausalLM", {"logit_scale": 0.3, "rope_parameters": {"rope_theta": 500.0}}, publish=[legacy_rope]
    ),
    "head_norms": Transformers(
        "CohereForCausalLM",
        {"use_qk_norm": True},
        weights={"*.[qk]_norm.weight": (1, 0.3)},
        llama_cpp=Differs("llama.cpp takes these norms only in models of 64 layers or more", rows=0),
    ),
}
