from architectures.encoders import ENDS, KEYS, NORMS, LabelLogits
from architectures.harness import CONTEXT, GELU_TABLE, INNER, WIDTH, Differs, Gguf, Transformers
from architectures.publishing import renamed, sentence_transformer
from architectures.tasks import TextVectors

OLD_NORM_NAMES = renamed({r"LayerNorm\.weight": "LayerNorm.gamma", r"LayerNorm\.bias": "LayerNorm.beta"})
DISTILLED = {"hidden_dim": INNER, "activation": "gelu"}


def pooled_by(mode, pooling):
    return Transformers(
        "BertModel", publish=[sentence_transformer(mode)], task=TextVectors(pooling), llama_cpp=GELU_TABLE
    )


def classifier(family, config, llama_cpp=GELU_TABLE):
    config = {"num_labels": 3, **config}
    return Transformers(f"{family}ForSequenceClassification", config, task=LabelLogits(), llama_cpp=llama_cpp)


VARIANTS = {
    "pre_training": Transformers("BertForPreTraining", publish=[OLD_NORM_NAMES], llama_cpp=GELU_TABLE),
    "mean": pooled_by("mean_tokens", "mean"),
    "cls": pooled_by("cls_token", "cls"),
    "last": pooled_by("lasttoken", "last"),
    "gguf": Gguf(
        {**KEYS, "pooling_type": 2},
        {**ENDS, "position_embd": [CONTEXT, WIDTH]},
        {
            **NORMS,
            **{f"attn_{part}+bias": [WIDTH, WIDTH] for part in ("q", "k", "v", "output")},
            "ffn_up+bias": [INNER, WIDTH],
            "ffn_down+bias": [WIDTH, INNER],
        },
        task=TextVectors("cls"),
        llama_cpp=GELU_TABLE,
    ),
    "roberta": Transformers("RobertaForMaskedLM", {"pad_token_id": 1, "type_vocab_size": 1}, llama_cpp=GELU_TABLE),
    "camembert": Transformers("CamembertModel", {"pad_token_id": 3}, llama_cpp=GELU_TABLE),
    "distilbert": Transformers("DistilBertForMaskedLM", DISTILLED, llama_cpp=GELU_TABLE),
    "classifier": classifier("Bert", {}),
    "xlm_roberta_classifier": classifier("XLMRoberta", {"type_vocab_size": 1}),
    "distilbert_classifier": classifier("DistilBert", DISTILLED, Differs("llama.cpp has tanh for its ReLU", rows=0)),
}
