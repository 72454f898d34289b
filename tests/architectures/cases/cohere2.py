import numpy as np
from architectures.harness import (
    WIDTH,
    Differs,
    Transformers,
)
from architectures.publishing import (
    legacy_rope,
    settings,
    without,
)

TEXT = {"num_hidden_layers": 4, "sliding_window": 41, "logit_scale": 0.3, "rope_parameters": {"rope_theta": 500.0}}
ALTERNATING = {**TEXT, "layer_types": ["sliding_attention", "full_attention"] * 2}


def zero_bias(folder):
    folder.tensors["model.layers.0.self_attn.o_proj.bias"] = np.zeros(WIDTH, np.float32)


VARIANTS = {
    "usual_period": Transformers("Cohere2ForCausalLM", TEXT, publish=[without("layer_types"), zero_bias]),
    "published": Transformers(
        "Cohere2ForCausalLM",
        ALTERNATING,
        publish=[legacy_rope, without("layer_types"), settings(sliding_window_pattern=2)],
    ),
    "listed": Transformers(
        "Cohere2ForCausalLM", ALTERNATING, llama_cpp=Differs("llama.cpp does not read a list of layer types", rows=0)
    ),
}
