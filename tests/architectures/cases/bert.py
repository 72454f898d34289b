from architectures.harness import GELU_TABLE, Transformers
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
}
