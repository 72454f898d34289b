from architectures.harness import Transformers
from architectures.hybrids import LONG_STEPS, SCAN
from architectures.publishing import legacy_rope

CONFIG = {
    **SCAN,
    "head_dim": 32,
    "mamba_d_ssm": 96,
    "mamba_norm_before_gate": False,
    "rope_parameters": {"rope_theta": 100_000_000_000},
    "embedding_multiplier": 2.5,
    "lm_head_multiplier": 0.7,
    "attention_in_multiplier": 1.3,
    "attention_out_multiplier": 0.6,
    "key_multiplier": 0.8,
    "ssm_in_multiplier": 1.2,
    "ssm_out_multiplier": 0.5,
    "mlp_multipliers": [0.7, 1.4],
    "ssm_multipliers": [0.9, 0.6, 1.3, 1.6, 0.4],
}

VARIANTS = {
    "normed": Transformers(
        "FalconH1ForCausalLM",
        {**CONFIG, "mamba_rms_norm": True, "mamba_n_groups": 2},
        weights=LONG_STEPS,
        publish=[legacy_rope],
    ),
    "tied": Transformers("FalconH1ForCausalLM", {**CONFIG, "tie_word_embeddings": True}, weights=LONG_STEPS),
}
