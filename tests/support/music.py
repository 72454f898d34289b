"""Tiny random music models in their publishers' layouts, each with the PyTorch model that is its oracle."""

import sys
from functools import cache
from pathlib import Path

from support import byte_tokenizer

sys.path.append(str(Path(__file__).parents[2] / "bench"))

FRONT_END = {"channels": 32, "num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}
TINY = {
    "clap": {"width": 32, "depths": (2, 1, 3, 2), "heads": 1, "out": 48},
    "mert": {"width": 128, "layers": 2, **FRONT_END},
    "clamp3": {"width": 128, "layers": 2, **FRONT_END},
    "mert2": {"width": 128, "layers": 2, "middle": 48, "depths": (1, 2, 1)},
    "muq": {"width": 128, "layers": 2, "channels": 8},
    "muq_mulan": {"width": 128, "layers": 2, "channels": 8, "inner": 40, "out": 48},
}
WITH_TEXT = {"clap": ".", "clamp3": "xlm-roberta-base", "muq_mulan": "xlm-roberta-base"}  # and its tokenizer's folder


def tokenizer():
    """Puts 0 before a text and 2 after it, as RoBERTa's does."""
    framing = {"type": "RobertaProcessing", "cls": ["<pad>", 0], "sep": ["</s>", 2], "add_prefix_space": False}
    return {**byte_tokenizer.folder_files()["tokenizer.json"], "post_processor": framing}


def token_ids(text):
    import torch

    return torch.tensor([0, *byte_tokenizer.encode(text), 2])


def oracles():
    """Imported late, since transformers takes seconds."""
    import music_models

    return music_models


def new_model(name, **sizes):
    import torch

    torch.manual_seed(0)
    return oracles().MODELS[name](**TINY[name] | sizes).randomized()


@cache
def tiny_model(name):
    """Shared, so not to be changed."""
    return new_model(name)


def tiny_folder(name, folder, model=None):
    """Writes the model, with a tokenizer if it reads texts, and gives the folder."""
    if name in WITH_TEXT:
        oracles().write_folder(folder / WITH_TEXT[name], {}, tokenizer=tokenizer())
    return (model or tiny_model(name)).save(folder)
