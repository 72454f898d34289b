from architectures.harness import CONTEXT, EPSILON, GELU_TABLE, INNER, VOCABULARY, WIDTH, Gguf, Transformers
from architectures.publishing import renamed, sentence_transformer
from architectures.tasks import TextVectors

OLD_NORM_NAMES = renamed({r"LayerNorm\.weight": "LayerNorm.gamma", r"LayerNorm\.bias": "LayerNorm.beta"})


def pooled_by(mode, pooling):
    return Transformers(
        "BertModel", publish=[sentence_transformer(mode)], task=TextVectors(pooling), llama_cpp=GELU_TABLE
    )


VARIANTS = {
    "pre_training": Transformers("BertForPreTraining", publish=[OLD_NORM_NAMES], llama_cpp=GELU_TABLE),
    "mean": pooled_by("mean_tokens", "mean"),
    "cls": pooled_by("cls_token", "cls"),
    "last": pooled_by("lasttoken", "last"),
    "gguf": Gguf(
        {
            "attention.layer_norm_epsilon": EPSILON,
            "attention.causal": False,
            "pooling_type": 2,
            "tokenizer.ggml.token_type_count": 2,
        },
        {
            "token_embd": [VOCABULARY, WIDTH],
            "token_types": [2, WIDTH],
            "position_embd": [CONTEXT, WIDTH],
            "token_embd_norm+bias": [WIDTH],
        },
        {
            **{f"attn_{part}+bias": [WIDTH, WIDTH] for part in ("q", "k", "v", "output")},
            "attn_output_norm+bias": [WIDTH],
            "ffn_up+bias": [INNER, WIDTH],
            "ffn_down+bias": [WIDTH, INNER],
            "layer_output_norm+bias": [WIDTH],
        },
        task=TextVectors("cls"),
        llama_cpp=GELU_TABLE,
    ),
}
