from architectures.experts import COUNT, USED
from architectures.harness import Transformers
from architectures.publishing import legacy_rope, settings, without

CONFIG = {"head_dim": 32, "num_local_experts": COUNT, "num_experts_per_tok": USED}
CONFIG |= {"rope_parameters": {"rope_theta": 500.0, "partial_rotary_factor": 0.5}}

VARIANTS = {
    "published": Transformers(
        "MiniMaxM2ForCausalLM", CONFIG, publish=[legacy_rope, without("partial_rotary_factor"), settings(rotary_dim=16)]
    ),
}
