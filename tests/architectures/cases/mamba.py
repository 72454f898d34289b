from architectures.harness import EPSILON, LAYERS, WIDTH, Differs, Transformers
from architectures.publishing import renamed

SIZES = {"state_size": 5, "conv_kernel": 3, "time_step_rank": 6}
PADDED = 304


def library_settings(folder):
    """As the authors' own library writes them."""
    folder.config = {
        "architectures": ["MambaLMHeadModel"],
        "d_model": WIDTH,
        "n_layer": LAYERS,
        "vocab_size": PADDED - 11,
        "pad_vocab_size_multiple": 16,
        "rms_norm": True,
        "ssm_cfg": {"d_state": 8, "d_conv": 2},
    }


VARIANTS = {
    "plain": Transformers("MambaForCausalLM", SIZES),
    "other_biases": Transformers(
        "MambaForCausalLM",
        {"use_bias": True, "use_conv_bias": False, "expand": 3},
        llama_cpp=Differs("llama.cpp knows only the usual biases and expansion", rows=0),
    ),
    "library": Transformers(
        "MambaForCausalLM",
        {"vocab_size": PADDED, "state_size": 8, "conv_kernel": 2, "layer_norm_epsilon": 1e-5},
        publish=[library_settings, renamed({"embeddings": "embedding"})],
    ),
    "falcon": Transformers("FalconMambaForCausalLM", {**SIZES, "mixer_rms_eps": EPSILON, "tie_word_embeddings": False}),
    "falcon_epsilon": Transformers(
        "FalconMambaForCausalLM",
        {"mixer_rms_eps": 0.05},
        llama_cpp=Differs("llama.cpp gives the scan's norms the epsilon of the others", rows=0),
    ),
}
