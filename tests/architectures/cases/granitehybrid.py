from architectures.cases.granitemoe import EXPERTS
from architectures.harness import Transformers
from architectures.hybrids import LONG_STEPS, SCAN
from architectures.publishing import legacy_rope, settings

LAYER_TYPES = ["mamba", "attention"]
GRANITE = {**EXPERTS, **SCAN, "layer_types": LAYER_TYPES, "shared_intermediate_size": 56}
DENSE = {**GRANITE, "num_local_experts": 0, "num_experts_per_tok": 0}

VARIANTS = {
    "experts": Transformers(
        "GraniteMoeHybridForCausalLM",
        {**GRANITE, "position_embedding_type": "nope", "tie_word_embeddings": True},
        weights=LONG_STEPS,
        publish=[legacy_rope, settings(layer_types=LAYER_TYPES)],
    ),
    "dense": Transformers(
        "GraniteMoeHybridForCausalLM", {**DENSE, "position_embedding_type": "rope"}, weights=LONG_STEPS
    ),
    "bamba": Transformers(
        "BambaForCausalLM",
        {**SCAN, "attn_layer_indices": [1], "rope_parameters": {"rope_theta": 500.0}},
        weights=LONG_STEPS,
    ),
}
