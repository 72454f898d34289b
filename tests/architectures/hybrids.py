"""Parts of the cases of models that scan with heads."""

SCAN = {"mamba_n_heads": 8, "mamba_d_state": 8, "mamba_d_conv": 3, "mamba_chunk_size": 32}
# Steps near 1, since the usual ones are so small that a state would hardly matter.
LONG_STEPS = {"*dt_bias": (0, 0.5)}
