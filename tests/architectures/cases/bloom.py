from architectures.harness import GELU_TABLE, Transformers
from architectures.publishing import renamed, respelled, settings

VARIANTS = {
    "published": Transformers(
        "BloomForCausalLM",
        {"hidden_size": 96, "n_head": 6},
        publish=[
            renamed({r"^transformer\.": ""}),
            respelled(hidden_size="n_embed", n_head="num_attention_heads"),
            settings(architectures=["BloomModel"]),
        ],
        llama_cpp=GELU_TABLE,
    ),
    "untied": Transformers("BloomForCausalLM", {"tie_word_embeddings": False}, llama_cpp=GELU_TABLE),
}
