from architectures.harness import Transformers
from architectures.publishing import legacy_rope

SCALES = {"embedding_multiplier": 3.0, "attention_multiplier": 0.4, "residual_multiplier": 0.3, "logits_scaling": 6}

VARIANTS = {
    "published": Transformers(
        "GraniteForCausalLM",
        {**SCALES, "tie_word_embeddings": True, "rope_parameters": {"rope_theta": 500.0}},
        publish=[legacy_rope],
    ),
    "biases": Transformers("GraniteForCausalLM", {**SCALES, "attention_bias": True, "mlp_bias": True}),
}
