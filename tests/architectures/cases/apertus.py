from architectures.harness import Transformers
from architectures.publishing import legacy_rope

SCALING = {"factor": 4.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}

VARIANTS = {
    "published": Transformers(
        "ApertusForCausalLM",
        {"rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **SCALING}},
        weights={"*.act_fn.eps": (-1e-6, 0)},
        publish=[legacy_rope],
    ),
}
