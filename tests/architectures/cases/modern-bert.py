from architectures.encoders import LabelLogits
from architectures.harness import GELU_TABLE, Differs, Transformers
from architectures.publishing import settings, without

BASES = {"full_attention": 2000.0, "sliding_attention": 300.0}
SETTINGS = {
    "num_hidden_layers": 4,
    "local_attention": 42,
    "rope_parameters": {kind: {"rope_type": "default", "rope_theta": base} for kind, base in BASES.items()},
    "cls_token_id": 1,
    "sep_token_id": 2,
}
PUBLISHED = [
    without("rope_parameters", "layer_types"),
    settings(global_rope_theta=2000.0, local_rope_theta=300.0, global_attn_every_n_layers=3),
]
OWN_HEAD = {"classifier_activation": "silu", "norm_bias": True, "classifier_bias": True, "hidden_activation": "silu"}


def classifier(config, llama_cpp):
    config = {**SETTINGS, "num_labels": 3, **config}
    return Transformers("ModernBertForSequenceClassification", config, task=LabelLogits(), llama_cpp=llama_cpp)


VARIANTS = {
    "published": Transformers("ModernBertForMaskedLM", SETTINGS, publish=PUBLISHED, llama_cpp=GELU_TABLE),
    "classifier": classifier({"classifier_pooling": "mean"}, GELU_TABLE),
    "own_head": classifier(
        OWN_HEAD, Differs("llama.cpp's classifier always takes the mean, and has no biases", rows=0)
    ),
}
