"""Seeded texts, reference tokenizers, and the way to ours through the tokenize_probe program."""

import functools
import io
import json
import random
import resource
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
import sentencepiece
from huggingface_hub import snapshot_download
from support.checkpoints import PROBES
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

SCRATCH = tempfile.TemporaryDirectory()
TYPE = gguf.TokenType

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
ROBERTA = "FacebookAI/roberta-base"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
BERT_CASED = "google-bert/bert-base-cased"
T5 = "google/flan-t5-small"
XLM_R = "FacebookAI/xlm-roberta-base"

# Text

ENGLISH = (
    "the The THE of and to in is that it's I'm we'll THEY'RE don't you've he'd tokenizer unbelievable Hello world "
    "camelCaseName snake_case HTTPServer x=y+1; f(a[i]) {} -> // /* */ http://a.example/b?c=d#e ... !!! -- $5.99 "
    "a/b/ <b> `code` ~ | 0 7 42 123 1234 12345 1234567 3.14 1,000,000 9th"
)
FOREIGN = (
    "Crème brûlée naïve Straße ÀÉÎ ¿qué? Привет МИР αβγ ΟΔΟΣ 東京の天気 語 中文，测试。 カタカナー 한국어 "
    "مرحبا שלום สวัสดี नमस्ते বাংলা Việt 🦉 😀😀 — … “so” € ٣٤٥"
)
AWKWARD = (
    "e\u0301 a\u0323\u0307 q\u0307\u0323 \u1112\u1161\u11ab \u212b İı ǅ ſ 'ſ ﬁ ＡＢＣ１２ ｶﾞ ½ x² 12345²678 Ⅷ ™ "
    "👩\u200d👩\u200d👧 ❤\ufe0f 🇫🇷 \u00a0 \u3000 \u2028 \u0085 \u180e \u200b \u00ad \ufeff \ufffd \x00 \x04 \x1b \x7f "
    "\ue000 \U00020000 ▁ ▁▁ Ġ ##ing <0x41>"
)
SEPARATORS = [" "] * 12 + ["", "", "  ", "   ", " " * 9, "\n", "\n\n", " \n ", "\r\n", "\t", ", ", ".\n"]


def seeded_texts(*word_lists, count=200, seed=0):
    rng = random.Random(seed)
    words = " ".join(word_lists).split(" ")

    def text():
        parts = [rng.choice(choices) for _ in range(rng.randint(1, 20)) for choices in (SEPARATORS, words)]
        return "".join(parts[rng.randint(0, 1) :]) + rng.choice(["", "", *SEPARATORS[-10:]])

    return ["", " ", "\n", "a" * 101, *(text() for _ in range(count))]


def all_texts(*extra_words):
    return seeded_texts(ENGLISH, FOREIGN, AWKWARD, *extra_words)


def long_runs(length):
    return [character * length for character in "q \n=7語"]


TRAINING_TEXTS = seeded_texts(ENGLISH, FOREIGN, count=400, seed=1) + long_runs(12)

# Our side


def run_probe(model, texts, *flags):
    """The tokenizer's description, and a result for each text: a string, or a string and its literal ranges."""
    marked = [(text, []) if isinstance(text, str) else text for text in texts]
    lines = [" ".join([text.encode().hex(), *(f"{a} {b}" for a, b in ranges)]) + "\n" for text, ranges in marked]
    result = subprocess.run(
        [PROBES / "tokenize_probe", model, *flags],
        input="".join(lines),
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10)),
    )
    assert result.returncode == 0, result.stderr
    description, *results = map(json.loads, result.stdout.splitlines())
    assert len(results) == len(texts)
    return description, results


def our_ids(model, texts, *flags):
    return [result["ids"] for result in run_probe(model, texts, *flags)[1]]


def assert_same(model, reference, texts, *flags, decode=True):
    for text, ours in zip(texts, run_probe(model, texts, *flags)[1]):
        expected = reference.encode(text, add_special_tokens="--no-special" not in flags).ids
        assert ours["ids"] == expected, ascii(text[:300])
        if decode:
            assert bytes.fromhex(ours["decoded"]).decode(errors="replace") == reference.decode(expected), ascii(text)


def with_weights(folder):
    """A folder with no weights would be refused."""
    safetensors.numpy.save_file({"weight": np.zeros(1, np.float32)}, folder / "model.safetensors")
    return folder


def write_folder(folder, reference):
    reference.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "config.json").write_text("{}")
    return with_weights(folder)


def write_gguf(path, model, tokens, types, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    for name, value in {"model": model, "tokens": tokens, "token_type": [int(t) for t in types], **keys}.items():
        key = "tokenizer.ggml." + name.replace("__", ".")
        if name.endswith("_id"):
            writer.add_uint32(key, value)
        elif isinstance(value, bytes):
            writer.add_array(key, value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def gguf_vocabulary(reference):
    """Spellings and types, as llama.cpp's converter lists them."""
    added = reference.get_added_tokens_decoder()
    tokens = [reference.id_to_token(i) for i in range(reference.get_vocab_size())]
    types = [TYPE.NORMAL] * len(tokens)
    for i, token in added.items():
        types[i] = TYPE.CONTROL if token.special else TYPE.USER_DEFINED
    return tokens, types


def write_bpe_gguf(path, reference, model="gpt2", **keys):
    merges = [" ".join(pair) for pair in json.loads(reference.to_str())["model"]["merges"]]
    return write_gguf(path, model, *gguf_vocabulary(reference), merges=merges, **keys)


# Published tokenizers


@functools.cache
def download(name, vocabulary=("tokenizer.json",)):
    files = ["config.json", "tokenizer_config.json", "special_tokens_map.json", *vocabulary]
    cached = Path(snapshot_download(name, allow_patterns=files))
    folder = Path(tempfile.mkdtemp(dir=SCRATCH.name))
    for file in files:
        if (cached / file).exists():
            (folder / file).symlink_to(cached / file)
    return with_weights(folder)


@functools.cache
def published(name):
    reference = Tokenizer.from_file(str(download(name) / "tokenizer.json"))
    reference.no_truncation()
    reference.no_padding()
    return reference


def some_added_tokens(reference):
    """Leaves out one that opens each text, which we would not repeat."""
    opening = reference.encode("").ids[:1]
    added = [token.content for i, token in reference.get_added_tokens_decoder().items() if i not in opening]
    return " ".join(added[:8] + added[-8:])


def sentencepiece_folder(folder, trained, **settings):
    (folder / "tokenizer.model").write_bytes(trained.serialized_model_proto())
    return with_settings(folder, **settings)


def with_settings(folder, **settings):
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text("{}")
    return with_weights(folder)


def rwkv_folder(folder):
    """Gives the tokens too, from id 1 on."""
    words = [word.encode() for word in f'{ENGLISH} {FOREIGN} \\n \\" \'" \u00ad \u200b\t \n\n'.split(" ")]
    parts = [part for word in words for part in (word, b" " + word, word[:4], word[2:]) if part]
    tokens = list(dict.fromkeys([bytes([byte]) for byte in range(256)] + parts))
    lines = []
    for id, token in enumerate(tokens, 1):
        text = token.decode(errors="ignore")
        lines.append(f"{id} {text if text.encode() == token else token!r} {len(token)}\n")
    (folder / "rwkv_vocab_v20230424.txt").write_text("".join(lines), encoding="utf-8")
    with_settings(folder)
    return tokens


def plamo_folder(folder):
    trained = trained_sentencepiece(False)
    entries = [[f"<|plamo:{name}|>", 0, "CONTROL"] for name in ("unk", "bos", "eos", "pad")]
    entries += [[f"<0x{byte:02X}>", 0, "BYTE"] for byte in range(256)]
    # Few distinct scores, so that there are ties to break.
    entries += [[trained.id_to_piece(id).replace("▁", " "), -1.5 - id % 2 * 1.5, "NORMAL"] for id in range(259, 900)]
    (folder / "tokenizer.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    return with_settings(folder)


# Families whose files are too large or not open to all: the same pipeline around a small vocabulary

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LEAD = r"[^\r\n\p{L}\p{N}]?"
BYTE_LEVEL_PATTERNS = {
    "llama-bpe": [CONTRACTION, LEAD + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES],
    "qwen2": [CONTRACTION, LEAD + r"\p{L}+", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", SPACES],
    "qwen35": [CONTRACTION, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES],
    "tekken": [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*", r"\p{N}", r" ?[^\s\p{L}\p{N}]+[\r\n/]*", SPACES],
}
ADDED_WORDS = "<|im_end|> <think> </think> <tool_call> <table> zebra"


def add_tokens(reference):
    reference.add_special_tokens(["<s>", "</s>", "<|im_end|>"])
    reference.add_tokens([AddedToken(text, normalized=False) for text in [*ADDED_WORDS.split()[1:], "\t\t"]])
    return reference


def add_bos(reference):
    bos = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", reference.token_to_id("<s>"))])
    reference.post_processor = processors.Sequence([processors.ByteLevel(), bos])


@functools.cache
def unsplit_bpe():
    """Merges that cross every kind of boundary, so that a cut in the wrong place changes the ids."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=3000, initial_alphabet=alphabet, max_token_length=6, show_progress=False)
    trained.train_from_iterator(TRAINING_TEXTS + seeded_texts(AWKWARD, seed=2), trainer)
    trained.decoder = decoders.ByteLevel()
    return trained.to_str()


def byte_level(*splitters):
    reference = Tokenizer.from_str(unsplit_bpe())
    reference.pre_tokenizer = pre_tokenizers.Sequence([*splitters, reference.pre_tokenizer])
    return reference


def byte_level_family(pre):
    reference = add_tokens(byte_level(pre_tokenizers.Split(Regex("|".join(BYTE_LEVEL_PATTERNS[pre])), "isolated")))
    if pre.startswith("qwen"):
        reference.normalizer = normalizers.NFC()
    else:
        reference.model.ignore_merges = True
        add_bos(reference)
    return reference


@functools.cache
def trained_sentencepiece(add_dummy_prefix, **options):
    stored = io.BytesIO()
    settings = dict(
        model_type="bpe",
        vocab_size=900,
        byte_fallback=True,
        character_coverage=0.98,
        add_dummy_prefix=add_dummy_prefix,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        split_by_whitespace=add_dummy_prefix,  # one of the two has tokens that span a space
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING_TEXTS), model_writer=stored, **settings | options
    )
    return sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue())


def sentencepiece_family(family):
    """The tokenizer.json that transformers makes of a SentencePiece model."""
    trained = trained_sentencepiece(family != "gemma")
    ids = {trained.id_to_piece(i): i for i in range(len(trained))}
    merges = [(t[:cut], t[cut:]) for t in ids for cut in range(1, len(t)) if t[:cut] in ids and t[cut:] in ids]
    reference = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    mark_spaces = normalizers.Replace(" ", "▁")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if family == "llama2":
        reference.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), mark_spaces])
    elif family == "mistral":
        reference.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        reference.normalizer = mark_spaces
        reference.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    reference.decoder = decoders.Sequence(steps if family == "gemma" else [*steps, decoders.Strip(" ", 1, 0)])
    add_bos(add_tokens(reference))
    return reference
