import numpy as np
from architectures.harness import (
    HEAD_WIDTH,
    HEADS,
    KV_HEADS,
    LLAMA_KEYS,
    LLAMA_LAYER,
    WIDTH,
    Differs,
    Gguf,
    Transformers,
)
from architectures.tasks import Logits

WORDS = 8300  # llama.cpp takes ids 4 to 8195 for those of images
LOWEST = np.finfo(np.float32).min
ENDS = {"token_embd": [WORDS, WIDTH], "output_norm": [WIDTH], "output": [WORDS, WIDTH]}
NORMS = {"attn_q_norm": [HEADS, HEAD_WIDTH], "attn_k_norm": [KV_HEADS, HEAD_WIDTH]}
NORM_WEIGHTS = {"*[qk]_norm.weight": (1, 0.3), "*[qk]_norm.bias": (0, 0.3)}


class TextLogits(Logits):
    """The logits of the tokens that are not ruled out, and a column that tells where those start."""

    def inferrel(self, path, *flags):
        return self.bounded(super().inferrel(path, *flags))

    def transformers(self, model):
        return self.bounded(super().transformers(model))

    def llama_cpp(self, path):
        logits = super().llama_cpp(path)
        return self.bounded(np.where(logits[0] == LOWEST, LOWEST, logits))  # it masks only a batch's first row

    @staticmethod
    def bounded(logits):
        ruled_out = (logits == LOWEST).all(axis=0)
        return np.column_stack([logits[:, ~ruled_out], np.full(len(logits), ruled_out.argmax() / 10)])


def chameleon(image_tokens, config, **options):
    settings = {
        "vocabulary_map": {"<image>": 3, **{f"IMGIMG{id}Z": id for id in image_tokens}},
        "vq_config": {"base_channels": 32, "channel_multiplier": [1], "num_embeddings": 4, "latent_channels": 4},
        "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
        **config,
    }
    return Transformers(
        "ChameleonForConditionalGeneration", settings, task=TextLogits(70), weights=NORM_WEIGHTS, **options
    )


VARIANTS = {
    "plain": chameleon(range(4, 8196), {"vocab_size": WORDS}),
    "norms_after": chameleon(
        range(20, 50),
        {"swin_norm": True, "num_key_value_heads": HEADS},
        llama_cpp=Differs("llama.cpp gives the MLP the wrong input", rows=0),
    ),
    "gguf": Gguf(LLAMA_KEYS, ENDS, {**LLAMA_LAYER, **NORMS}, task=TextLogits(70), weights=NORM_WEIGHTS),
}
