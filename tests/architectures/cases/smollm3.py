from architectures.harness import Differs, Transformers
from architectures.publishing import legacy_rope, without

OWN_LAYERS = {"no_rope_layers": [0, 1], "use_sliding_window": True, "sliding_window": 41}

VARIANTS = {
    "published": Transformers(
        "SmolLM3ForCausalLM",
        {"num_hidden_layers": 4, "rope_parameters": {"rope_theta": 500.0}},
        publish=[legacy_rope, without("no_rope_layers")],
    ),
    "own_layers": Transformers(
        "SmolLM3ForCausalLM", OWN_LAYERS, llama_cpp=Differs("llama.cpp reads no list of layers with RoPE", rows=0)
    ),
}
