from architectures.harness import GELU_TABLE, Transformers
from architectures.publishing import legacy_rope, settings

TEXT = {"head_dim": 32, "rope_parameters": {"rope_theta": 500.0}}

VARIANTS = {
    "published": Transformers(
        "GemmaForCausalLM", TEXT, publish=[legacy_rope, settings(hidden_act="gelu")], llama_cpp=GELU_TABLE
    ),
}
