from architectures.harness import GELU_TABLE, INNER, Transformers
from architectures.publishing import without

VARIANTS = {
    "published": Transformers("GPTBigCodeForCausalLM", publish=[without("num_key_value_heads")], llama_cpp=GELU_TABLE),
    "all_key_heads": Transformers(
        "GPTBigCodeForCausalLM",
        {"multi_query": False, "n_inner": INNER, "activation_function": "gelu"},
        llama_cpp=GELU_TABLE,
    ),
}
