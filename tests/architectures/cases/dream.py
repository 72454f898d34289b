from architectures.harness import Transformers
from architectures.publishing import legacy_rope, settings, without
from architectures.tasks import MASK

VARIANTS = {
    "published": Transformers(
        "Qwen2ForCausalLM",
        {"is_causal": False, "rope_parameters": {"rope_theta": 500.0}},
        publish=[legacy_rope, without("is_causal"), settings(architectures=["DreamModel"], mask_token_id=MASK)],
    ),
}
