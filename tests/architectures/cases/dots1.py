from architectures.experts import GROUPED_EXPERTS
from architectures.harness import HEADS, IGNORED_WINDOW, Transformers
from architectures.publishing import legacy_rope, without

CONFIG = {**GROUPED_EXPERTS, "num_key_value_heads": HEADS, "first_k_dense_replace": 1, "sliding_window": 41}
CONFIG |= {"rope_parameters": {"rope_theta": 500.0}}

VARIANTS = {
    "published": Transformers(
        "Dots1ForCausalLM", {**CONFIG, "norm_topk_prob": True}, publish=[legacy_rope, without("layer_types")]
    ),
    "sliding": Transformers("Dots1ForCausalLM", {**CONFIG, "max_window_layers": 1}, llama_cpp=IGNORED_WINDOW),
}
