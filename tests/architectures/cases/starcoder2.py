from architectures.harness import GELU_TABLE, Differs, Transformers
from architectures.publishing import legacy_rope

VARIANTS = {
    "published": Transformers(
        "Starcoder2ForCausalLM",
        {"sliding_window": 41, "rope_parameters": {"rope_theta": 500.0}},
        publish=[legacy_rope],
        llama_cpp=Differs("llama.cpp ignores the window, and takes GELU from a table", GELU_TABLE.tolerance, rows=41),
    ),
}
