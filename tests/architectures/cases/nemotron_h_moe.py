from architectures.cases.nemotron_h import CONFIG, SIZES
from architectures.experts import GROUPED_EXPERTS
from architectures.harness import Transformers
from architectures.hybrids import LONG_STEPS
from architectures.publishing import with_tensors

EXPERTS = {**SIZES, **GROUPED_EXPERTS, "layers_block_type": ["mamba", "moe", "attention"]}
EXPERTS |= {"n_shared_experts": 1, "moe_shared_expert_intermediate_size": 56}

VARIANTS = {
    "published": Transformers("NemotronHForCausalLM", EXPERTS, weights=LONG_STEPS),
    "narrow": Transformers(
        "NemotronHForCausalLM",
        {**EXPERTS, "moe_latent_size": 24},
        weights=LONG_STEPS,
        original_format=False,
        publish=[with_tensors({"mtp.layers.0.enorm.weight": [8]})],
    ),
    # `transformers` saves settings of experts for a model without any.
    "saved_dense": Transformers("NemotronHForCausalLM", CONFIG, weights=LONG_STEPS),
}
