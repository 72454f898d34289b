from architectures.harness import Transformers
from architectures.hybrids import LONG_STEPS
from architectures.publishing import respelled, settings, without

SIZES = {"head_dim": 32, "mamba_num_heads": 6, "mamba_head_dim": 16, "n_groups": 2, "ssm_state_size": 8}
SIZES |= {"conv_kernel": 3, "chunk_size": 32}
CONFIG = {**SIZES, "layers_block_type": ["mamba", "attention", "mlp"]}

VARIANTS = {
    "published": Transformers(
        "NemotronHForCausalLM",
        CONFIG,
        weights=LONG_STEPS,
        publish=[
            without("layers_block_type", "n_routed_experts", "num_experts_per_tok"),
            settings(hybrid_override_pattern="M*-", num_hidden_layers=3),
            respelled(head_dim="attention_head_dim"),
        ],
    ),
}
