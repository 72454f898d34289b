from architectures.harness import CONTEXT, GELU_TABLE, Transformers
from architectures.publishing import renamed, with_tensors, without

STORED_MASKS = with_tensors({"h.0.attn.bias": [1, 1, CONTEXT, CONTEXT], "h.0.attn.masked_bias": []})

VARIANTS = {
    "untied": Transformers("GPT2LMHeadModel", {"n_inner": 80, "tie_word_embeddings": False}, llama_cpp=GELU_TABLE),
    "published": Transformers(
        "GPT2LMHeadModel",
        publish=[renamed({r"^transformer\.": ""}), STORED_MASKS, without("n_inner", "tie_word_embeddings")],
        llama_cpp=GELU_TABLE,
    ),
}
