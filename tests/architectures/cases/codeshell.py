from architectures.harness import GELU_TABLE, KV_HEADS, Transformers
from architectures.publishing import gpt2_names, joined, renamed, respelled, settings


def codeshell(*steps, **config):
    """StarCoder 2 computes the same, and is a more exact oracle than llama.cpp with its table of GELU."""
    publish = [
        joined("c_attn", "q_proj", "k_proj", "v_proj"),
        gpt2_names,
        respelled(hidden_act="activation_function"),
        settings(
            architectures=["CodeShellForCausalLM"],
            position_embedding_type="rope",
            group_query_attention=True,
            num_query_groups=KV_HEADS,
        ),
    ]
    return Transformers("Starcoder2ForCausalLM", config, publish=[*publish, *steps], llama_cpp=GELU_TABLE)


VARIANTS = {
    "embedding_only": codeshell(),
    "head_only": codeshell(renamed({"transformer.wte": "lm_head"})),
    "both": codeshell(tie_word_embeddings=False),
}
