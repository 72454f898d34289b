"""Models for testing the commands: a random one, and one that says what it is told to."""

import numpy as np
from architectures.harness import LAYERS, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, TINY_KEYS, Gguf
from architectures.publishing import llama_folder, rope_in_halves
from support import byte_tokenizer
from support.byte_tokenizer import EOS, SPECIAL, SPELLINGS, byte_letters
from support.models import write_gguf

WIDTH, HEADS = 256, 4  # wide enough for the 256-value blocks of the K types
KEYS = {
    **TINY_KEYS,
    **LLAMA_KEYS,
    "embedding_length": WIDTH,
    "feed_forward_length": WIDTH,
    "attention.head_count_kv": HEADS,
}
TEMPLATE = "{% for message in messages %}<s>{{ message.role }}:{{ message.content }}</s>{% endfor %}<s>"


def random_tensors():
    layer = {name: [WIDTH] * len(shape) for name, shape in LLAMA_LAYER.items()}
    description = Gguf(KEYS, {name: [*shape[:-1], WIDTH] for name, shape in LLAMA_ENDS.items()}, layer)
    return {name: description.tensor(name, shape) for name, shape in description.shapes(LAYERS)}


def random_folder(**config):
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_key_value_heads": HEADS}
    return llama_folder(rope_in_halves(random_tensors(), WIDTH // HEADS), "LlamaForCausalLM", **sizes, **config)


def random_gguf(path, keys=None, tensors=None, **options):
    """The same model as `random_folder`."""
    keys = {**byte_tokenizer.gguf_keys(), **KEYS, **(keys or {})}
    return write_gguf(path, "llama", keys, {**random_tensors(), **(tensors or {})}, **options)


def scripted_gguf(path, pieces, keys=None, endless=False):
    """A model that answers any prompt with these tokens, which must all differ, and then ends or starts again.

    Its one layer adds nothing, so the head, which sees the last token as a one-hot vector, is a table of successors.
    """
    spellings = ["".join(byte_letters()[byte] for byte in piece) for piece in pieces]
    vocabulary = list(dict.fromkeys([*SPELLINGS, *spellings]))
    script = [vocabulary.index(spelling) for spelling in spellings]
    successors = np.full(len(vocabulary), script[0])
    successors[script] = [*script[1:], script[0] if endless else EOS]

    width = 320
    one_hot = np.eye(len(vocabulary), width, dtype=np.float32)
    head = np.zeros_like(one_hot)
    head[successors, np.arange(len(vocabulary))] = 3
    tensors = {
        f"blk.0.{name}.weight": np.zeros([width] * len(shape), np.float32) for name, shape in LLAMA_LAYER.items()
    }
    tensors |= {"token_embd.weight": one_hot, "output_norm.weight": np.ones(width, np.float32), "output.weight": head}
    settings = {
        **byte_tokenizer.gguf_keys(len(vocabulary)),
        **KEYS,
        "tokenizer.ggml.tokens": vocabulary,
        "tokenizer.ggml.token_type": [3 if spelling in SPECIAL else 1 for spelling in vocabulary],
        "embedding_length": width,
        "feed_forward_length": width,
        "block_count": 1,
    }
    return write_gguf(path, "llama", {**settings, **(keys or {})}, tensors)
