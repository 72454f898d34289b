from architectures.harness import Transformers
from architectures.publishing import legacy_rope

VARIANTS = {
    "published": Transformers("NemotronForCausalLM", {"rope_parameters": {"rope_theta": 500.0}}, publish=[legacy_rope]),
    "biases": Transformers(
        "NemotronForCausalLM",
        {"attention_bias": True, "mlp_bias": True, "rope_parameters": {"partial_rotary_factor": 0.25}},
    ),
}
