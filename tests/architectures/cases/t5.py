from dataclasses import replace

import torch
from architectures.harness import GELU_TABLE, INNER, WIDTH, Differs, Transformers
from architectures.publishing import settings, without
from architectures.tasks import Logits

SIZES = {"d_ff": INNER, "d_kv": 24, "decoder_start_token_id": 0}
# T5 leaves the attention scale to its weights.
SMALL_QUERIES = {"*.q.weight": (0, 0.04)}
UNSCALED = Differs("llama.cpp does not scale a tied head's logits", correction=lambda rows: rows / WIDTH**0.5)


def t5(config, family="T5", **options):
    task = Logits(source_length=141)
    return Transformers(
        f"{family}ForConditionalGeneration", {**SIZES, **config}, task=task, weights=SMALL_QUERIES, **options
    )


def untie_head(model):
    """The class ties the head whatever its settings say, unless a checkpoint holds one."""
    model.lm_head.weight = torch.nn.Parameter(model.shared.weight.flip(0) / 4, requires_grad=False)


VARIANTS = {
    "plain_tied": t5(
        {},
        publish=[without("dense_act_fn", "scale_decoder_outputs", "tie_word_embeddings")],
        llama_cpp=UNSCALED,
    ),
    "gated_untied": t5(
        {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1},
        prepare=untie_head,
        publish=[without("dense_act_fn", "scale_decoder_outputs"), settings(tie_word_embeddings=False)],
        llama_cpp=GELU_TABLE,
    ),
    "mt5": t5({}, "MT5", llama_cpp=GELU_TABLE),
    "umt5": t5({}, "UMT5", llama_cpp=replace(GELU_TABLE, correction=UNSCALED.correction)),
    "short_reach": t5(
        {"relative_attention_num_buckets": 16, "relative_attention_max_distance": 40, "num_decoder_layers": 3},
        llama_cpp=Differs("llama.cpp fixes the greatest distance at 128", rows=0),
    ),
}
