"""The authors' class is EuroBERT's with other names, RoPE on neighbours, and a query, key and value for each head."""

import numpy as np
from architectures.encoders import LabelLogits
from architectures.harness import CONTEXT, EPSILON, HEAD_WIDTH, HEADS, INNER, LAYERS, WIDTH, Transformers
from architectures.publishing import joined
from architectures.tasks import TextVectors

NAMES = {
    "embed_tokens": "encoder",
    r"\.layers\.": ".transformer_encoder.",
    r"\.norm\.": ".layer_norm.",
    "input_layernorm": "attention_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "wo",
    "mlp.down_proj": "ffn.w3",
    "lm_head": "decoder",
}


def published_as(class_name):
    def edit(folder):
        joined("ffn.w12", "mlp.gate_proj", "mlp.up_proj")(folder)
        joined("qkv", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")(folder)
        for name in [name for name in folder.tensors if ".qkv." in name]:
            heads = folder.tensors[name].reshape(3, HEADS, HEAD_WIDTH, WIDTH)
            heads[:2] = heads[:2, :, np.arange(HEAD_WIDTH).reshape(2, -1).T.flatten()]
            folder.tensors[name] = heads.swapaxes(0, 1).reshape(-1, WIDTH)
        folder.rename(NAMES)
        sizes = {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
        own = {"intermediate_size": INNER * 3 // 2, "max_length": CONTEXT, "norm_eps": EPSILON}
        folder.config = {"architectures": [class_name], **sizes, **own}

    return edit


def use_tanh(model):
    model.activation.forward = lambda x: x.tanh()


SETTINGS = {"num_key_value_heads": HEADS}
VARIANTS = {
    "published": Transformers(
        "EuroBertForMaskedLM", SETTINGS, publish=[published_as("NeoBERTLMHead")], task=TextVectors("cls")
    ),
    "classifier": Transformers(
        "EuroBertForSequenceClassification",
        {**SETTINGS, "num_labels": 3, "classifier_pooling": "bos"},
        prepare=use_tanh,
        publish=[published_as("NeoBERTForSequenceClassification")],
        task=LabelLogits(),
    ),
}
