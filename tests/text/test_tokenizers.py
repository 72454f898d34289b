"""Compares the tokenizer with the `tokenizers`, `transformers` and `sentencepiece` packages and with llama.cpp."""

import base64
import functools
import io
import json
import random
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import pytest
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
def download(name):
    files = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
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


@pytest.mark.parametrize("name", [SMOLLM, GPT2, ROBERTA, MINILM, BERT_CASED, T5, XLM_R])
def test_published_folder(name):
    reference = published(name)
    assert_same(download(name), reference, all_texts(some_added_tokens(reference)) + long_runs(3000))


@pytest.mark.parametrize("name", [SMOLLM, GPT2, ROBERTA, MINILM, T5])
def test_named_tokens_are_those_of_transformers(name):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(download(name))
    text = "Hello there, señor!"
    description, [ours] = run_probe(download(name), [text])
    assert ours["ids"] == reference.encode(text)
    assert [description[key] for key in ("bos", "eos", "size")] == [
        reference.bos_token_id,
        reference.eos_token_id,
        len(reference),
    ]


@pytest.mark.parametrize(("name", "pre"), [(SMOLLM, "smollm"), (GPT2, "gpt-2")])
def test_published_bpe_as_gguf(tmp_path, name, pre):
    reference = published(name)
    model = write_bpe_gguf(tmp_path / "model.gguf", reference, pre=pre)
    assert_same(model, reference, all_texts(some_added_tokens(reference)))


@pytest.mark.parametrize(("name", "keys"), [(MINILM, {}), (BERT_CASED, {"normalizer__lowercase": False})])
def test_published_word_piece_as_gguf(tmp_path, name, keys):
    reference = published(name)
    tokens, types = gguf_vocabulary(reference)
    stored = [t if kind == TYPE.CONTROL else t[2:] if t.startswith("##") else "▁" + t for t, kind in zip(tokens, types)]
    model = write_gguf(tmp_path / "model.gguf", "bert", stored, types, **keys)
    assert_same(model, reference, all_texts(some_added_tokens(reference)))


def test_published_unigram_as_gguf(tmp_path):
    stored = json.loads(published(T5).to_str())
    # A GGUF file asks for SentencePiece's way, which unlike this tokenizer.json drops the spaces that end a text.
    reference = Tokenizer.from_str(json.dumps(stored))
    reference.normalizer = normalizers.Sequence([published(T5).normalizer, normalizers.Replace(Regex(" $"), "")])
    model = write_gguf(
        tmp_path / "model.gguf",
        "t5",
        *gguf_vocabulary(reference),
        scores=[score for _, score in stored["model"]["vocab"]],
        precompiled_charsmap=base64.b64decode(stored["normalizer"]["normalizers"][0]["precompiled_charsmap"]),
        add_space_prefix=True,
        remove_extra_whitespaces=True,
    )
    assert_same(model, reference, all_texts(some_added_tokens(reference)) + long_runs(3000))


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


@pytest.mark.parametrize("pre", BYTE_LEVEL_PATTERNS)
def test_byte_level_family(tmp_path, pre):
    reference = byte_level_family(pre)
    texts = all_texts(ADDED_WORDS) + long_runs(3000)
    assert_same(write_folder(tmp_path, reference), reference, texts)
    model = write_bpe_gguf(tmp_path / "model.gguf", reference, pre=pre, bos_token_id=reference.token_to_id("<s>"))
    assert_same(model, reference, texts)
    assert_same(model, reference, texts[:20], "--no-special")
    reference.encode_special_tokens = True
    assert_same(model, reference, texts, "--plain")


@functools.cache
def trained_sentencepiece(add_dummy_prefix):
    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TRAINING_TEXTS),
        model_writer=stored,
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


@pytest.mark.parametrize("family", ["llama2", "mistral", "gemma"])
def test_sentencepiece_family_folder(tmp_path, family):
    reference = sentencepiece_family(family)
    assert_same(write_folder(tmp_path, reference), reference, all_texts(ADDED_WORDS) + long_runs(3000))


def test_gemma4_gguf(tmp_path):
    reference = sentencepiece_family("gemma")
    model = write_bpe_gguf(tmp_path / "model.gguf", reference, "gemma4", bos_token_id=1)
    assert_same(model, reference, all_texts(ADDED_WORDS))


@pytest.mark.parametrize("prefix", [True, False])
def test_scored_gguf_agrees_with_sentencepiece(tmp_path, prefix):
    reference = trained_sentencepiece(prefix)
    ids = range(len(reference))
    types = [TYPE.UNKNOWN, TYPE.CONTROL, TYPE.CONTROL] + [TYPE.BYTE] * 256 + [TYPE.NORMAL] * (len(ids) - 259)
    tokens, scores = [reference.id_to_piece(i) for i in ids], [reference.get_score(i) for i in ids]
    model = write_gguf(tmp_path / "model.gguf", "llama", tokens, types, scores=scores, add_space_prefix=prefix)
    texts = all_texts() + long_runs(3000)
    for text, ours in zip(texts, run_probe(model, texts)[1]):
        assert ours["ids"] == reference.encode(text, add_bos=True), ascii(text)
        assert bytes.fromhex(ours["decoded"]).decode() == reference.decode(ours["ids"])


# Components


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
PATTERNS = [
    r"\d{1,3}(?=(?:\d{3})*\b)",
    r"(?=(\d{3})+(?!\d))",
    r"\p{L}+|\p{N}|[^\s\p{L}\p{N}]+|\s*[\r\n]+|\s{512}(?!\S)|\s{2}(?!\S)|\s",
    r"\p{N}{1,3}+|(?:[a-e]){2}+",
    r"\p{Han}+|[\p{L}&&[^\p{Han}]]+",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"\s+$|\w+",
]
SPLITTERS = [
    *(pre_tokenizers.Split(Regex(r"[ .a-e]"), b, invert) for b in BEHAVIORS for invert in (False, True)),
    *(pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in PATTERNS),
    pre_tokenizers.Split(".", "removed"),
    pre_tokenizers.Punctuation("contiguous"),
    pre_tokenizers.Digits(individual_digits=False),
    pre_tokenizers.Whitespace(),
    pre_tokenizers.CharDelimiterSplit("e"),
    pre_tokenizers.Metaspace(prepend_scheme="never"),
    pre_tokenizers.ByteLevel(add_prefix_space=True),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=str)
def test_pre_tokenizer(tmp_path, splitter):
    reference = byte_level(splitter)
    assert_same(write_folder(tmp_path, reference), reference, all_texts() + long_runs(1100), decode=False)


@pytest.mark.parametrize("name", ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Strip"])
def test_normalizer(tmp_path, name):
    reference = byte_level()
    reference.normalizer = getattr(normalizers, name)()
    assert_same(write_folder(tmp_path, reference), reference, all_texts())


def test_added_token_options(tmp_path):
    reference = byte_level()
    reference.normalizer = normalizers.Lowercase()
    options = {"<l>": "lstrip", "<r>": "rstrip", "in": "single_word", "HELLO": "normalized"}
    reference.add_tokens([AddedToken(text, **{"normalized": False, option: True}) for text, option in options.items()])
    assert_same(write_folder(tmp_path, reference), reference, seeded_texts(ENGLISH, *options), decode=False)


@pytest.mark.parametrize("byte_fallback", [False, True])
def test_unigram_fallback(tmp_path, byte_fallback):
    trained = trained_sentencepiece(True)
    pieces = [(trained.id_to_piece(i), trained.get_score(i) / 64 - 3) for i in range(len(trained))]
    reference = Tokenizer(models.Unigram(pieces, 0, byte_fallback))
    reference.pre_tokenizer = pre_tokenizers.Metaspace()
    assert_same(write_folder(tmp_path, reference), reference, all_texts())


# llama.cpp

RULES = (
    "default gpt-2 mpt starcoder llama-bpe dbrx qwen2 stablelm2 qwen35 gpt-4o tekken kimi-k2 youtu "
    "deepseek-llm deepseek-coder deepseek-v3 bloom viking bailingmoe falcon chameleon superbpe seed-coder "
    "jais-2 exaone-moe"
)


@pytest.mark.parametrize("pre", RULES.split())
def test_split_rule_agrees_with_llama_cpp(tmp_path, pre):
    # Left out is what llama.cpp only approximates: marks, the case of letters beyond ASCII, and the class of "~".
    text = "".join(seeded_texts(ENGLISH, "東京の天気 語 中文，测试。 한국어 🦉 € …", count=60)).replace("~", "")
    model = write_bpe_gguf(tmp_path / "model.gguf", byte_level(), pre=pre, add_bos_token=False)
    command = [Path(sys.executable).parent / "llama-tokenize", "-m", model, "--stdin", "--ids", "--no-escape"]
    result = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    assert our_ids(model, [text]) == [json.loads(result.stdout)]


# Text from messages


def with_message(before, message, after):
    start = len(before.encode())
    return before + message + after, [(start, start + len(message.encode()))]


def test_message_is_plain_text_and_no_boundary(tmp_path):
    reference = byte_level_family("qwen2")
    # The same tokenizer, in which markup is spelled in a way that no message has.
    stored = json.loads(reference.to_str())
    for token in stored["added_tokens"]:
        if token["content"] in ADDED_WORDS.split()[:4]:
            token["content"] += "\x01"
    renamed = Tokenizer.from_str(json.dumps(stored))

    messages = all_texts(ADDED_WORDS, ADDED_WORDS, ADDED_WORDS)
    texts = [with_message("<think>user\nth", message, "e<|im_end|>") for message in messages]
    expected = [renamed.encode(f"<think>\x01user\nth{message}e<|im_end|>\x01").ids for message in messages]
    assert our_ids(write_folder(tmp_path, reference), texts) == expected
    assert our_ids(write_bpe_gguf(tmp_path / "model.gguf", reference, pre="qwen2"), texts) == expected


def test_message_stays_plain_where_tokens_are_found_after_normalizing(tmp_path):
    reference = byte_level()
    reference.normalizer = normalizers.NFKC()
    plain = Tokenizer.from_str(reference.to_str())
    reference.add_special_tokens([AddedToken("<end>", normalized=True)])
    end = [reference.token_to_id("<end>")]
    message = "ﷺ ＜end＞ ＡＢＣ <end>"  # grows and shrinks
    ours = our_ids(write_folder(tmp_path, reference), [with_message("Ａ<end>", message, "<end>")])
    assert ours == [plain.encode("Ａ").ids + end + plain.encode(message).ids + end]


def test_unigram_makes_no_control_token_of_a_message():
    [ids] = our_ids(download(T5), [with_message("", "a </s> <pad> ＜/s＞ <extra_id_0>", "")], "--no-special")
    assert ids
    assert not {0, 1, 32099} & set(ids)


def test_a_million_repeats_give_the_reference_ids(tmp_path):
    reference = byte_level_family("llama-bpe")
    assert_same(write_folder(tmp_path, reference), reference, long_runs(1_000_000), decode=False)
