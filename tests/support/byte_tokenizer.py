"""The tokenizer of the tiny test models: four special tokens, a token for each byte, and one merge."""

SPECIAL = ["<pad>", "<s>", "</s>", "<unk>"]
PAD, BOS, EOS = 0, 1, 2


def byte_letters():
    """Byte-level BPE spells a visible Latin-1 byte as itself, and the others with the letters from U+0100 on."""
    hidden = [*range(33), *range(127, 161), 173]
    return [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]


# llama.cpp refuses a vocabulary without merges. This one joins two NUL bytes, which no test writes.
MERGE = byte_letters()[:1] * 2
SPELLINGS = [*SPECIAL, *byte_letters(), "".join(MERGE)]
VOCABULARY = len(SPELLINGS)


def encode(text):
    return [len(SPECIAL) + byte for byte in (text if isinstance(text, bytes) else text.encode())]


def folder_files():
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    plain = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "tokenizer.json": {
            "added_tokens": [{"id": id, "content": text, "special": True, **plain} for id, text in enumerate(SPECIAL)],
            "pre_tokenizer": byte_level,
            "decoder": byte_level,
            "model": {"type": "BPE", "vocab": {text: id for id, text in enumerate(SPELLINGS)}, "merges": [MERGE]},
        },
        "tokenizer_config.json": {"bos_token": SPECIAL[BOS], "eos_token": SPECIAL[EOS]},
    }


def gguf_keys(size=VOCABULARY):
    normal, control, unused = 1, 3, 5
    spare = range(VOCABULARY, size)
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": [*SPELLINGS, *(f"[PAD{id}]" for id in spare)],
        "tokenizer.ggml.token_type": [control if text in SPECIAL else normal for text in SPELLINGS]
        + [unused] * len(spare),
        "tokenizer.ggml.merges": [" ".join(MERGE)],
        "tokenizer.ggml.bos_token_id": BOS,
        "tokenizer.ggml.eos_token_id": EOS,
        "tokenizer.ggml.add_bos_token": False,
    }
