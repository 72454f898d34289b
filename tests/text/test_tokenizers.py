"""Compares the tokenizer with the `tokenizers`, `transformers` and `sentencepiece` packages and with llama.cpp."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.tokenization import (
    ADDED_WORDS,
    BERT_CASED,
    BYTE_LEVEL_PATTERNS,
    ENGLISH,
    FOREIGN,
    GPT2,
    MINILM,
    ROBERTA,
    SMOLLM,
    T5,
    TRAINING_TEXTS,
    TYPE,
    XLM_R,
    all_texts,
    assert_same,
    byte_level,
    byte_level_family,
    download,
    gguf_vocabulary,
    long_runs,
    our_ids,
    published,
    run_probe,
    rwkv_folder,
    seeded_texts,
    sentencepiece_family,
    sentencepiece_folder,
    some_added_tokens,
    trained_sentencepiece,
    with_settings,
    write_bpe_gguf,
    write_folder,
    write_gguf,
)
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

# Folders and GGUF files of whole models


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


# Folders without tokenizer.json


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (MINILM, ("vocab.txt",)),
        (BERT_CASED, ("vocab.txt",)),
        (GPT2, ("vocab.json", "merges.txt")),
        (ROBERTA, ("vocab.json", "merges.txt")),
    ],
)
def test_older_files_agree_with_tokenizer_json(name, files):
    reference = published(name)
    assert_same(download(name, files), reference, all_texts(some_added_tokens(reference)))


def test_qwen_vocabulary_and_merges(tmp_path):
    reference = byte_level_family("qwen2")
    reference.model.save(str(tmp_path))
    listed = {token["id"]: token for token in json.loads(reference.to_str())["added_tokens"]}
    with_settings(tmp_path, tokenizer_class="Qwen2Tokenizer", added_tokens_decoder=listed)
    assert_same(tmp_path, reference, all_texts(ADDED_WORDS))


@pytest.mark.parametrize(
    ("prefix", "options"),
    [
        (True, {}),
        (False, {}),
        (True, {"user_defined_symbols": "<sep>,▁▁▁,zebra"}),
        (True, {"normalization_rule_name": "nmt_nfkc", "remove_extra_whitespaces": True, "byte_fallback": False}),
    ],
    ids=str,
)
def test_tokenizer_model_agrees_with_sentencepiece(tmp_path, prefix, options):
    reference = trained_sentencepiece(prefix, **options)
    texts = seeded_texts(ENGLISH, FOREIGN, "<sep> zebra ﬁ ＡＢＣ") + long_runs(3000)
    for text, ours in zip(texts, run_probe(sentencepiece_folder(tmp_path, reference), texts)[1]):
        assert ours["ids"] == reference.encode(text, add_bos=True), ascii(text)
        if reference.unk_id() not in ours["ids"]:  # for which it prints a sign, and we nothing
            assert bytes.fromhex(ours["decoded"]).decode() == reference.decode(ours["ids"])


def test_settings_add_to_and_respell_a_tokenizer_model(tmp_path):
    reference = trained_sentencepiece(True)
    listed = {"899": {"content": "<|im_end|>", "special": True}, "900": {"content": "<|pad|>", "special": True}}
    sentencepiece_folder(tmp_path, reference, added_tokens_decoder=listed, eos_token="<|im_end|>", add_bos_token=False)
    description, [ours] = run_probe(tmp_path, ["the<|im_end|><|pad|>the"])
    assert ours["ids"] == [*reference.encode("the"), 899, 900, *reference.encode("the")]
    assert description["ends"] == [899]


@pytest.mark.parametrize(("name", "file"), [(T5, "spiece.model"), (XLM_R, "sentencepiece.bpe.model")])
def test_published_sentencepiece_agrees_with_tokenizer_json(name, file):
    # SentencePiece drops the spaces at the ends of a text, and the tokenizer.json made of it does not.
    texts = [text.strip() for text in seeded_texts(ENGLISH, FOREIGN)]
    texts.append("a<extra_id_0> b<extra_id_99> c" if name == T5 else "a <mask> b<pad> c")
    assert_same(download(name, (file,)), published(name), texts, decode=False)


def test_rwkv_takes_the_longest_token(tmp_path):
    ids = {token: id for id, token in enumerate(rwkv_folder(tmp_path), 1)}

    def encode(data):
        while data:
            size = next(size for size in range(min(len(data), 40), 0, -1) if data[:size] in ids)
            yield ids[data[:size]]
            data = data[size:]

    texts = all_texts('\\n \\" \'"')
    for text, ours in zip(texts, run_probe(tmp_path, texts)[1]):
        assert ours["ids"] == list(encode(text.encode()))
        assert bytes.fromhex(ours["decoded"]).decode() == text


# GGUF files with less, or more, than a split rule


@pytest.mark.parametrize("name", [SMOLLM, GPT2])
def test_a_vocabulary_shows_the_rule_that_its_file_does_not_name(tmp_path, name):
    assert_same(write_bpe_gguf(tmp_path / "model.gguf", published(name)), published(name), all_texts())


@pytest.mark.parametrize("lowercase", [False, True])
def test_whitespace_gguf(tmp_path, lowercase):
    reference = Tokenizer(models.BPE())
    reference.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    reference.train_from_iterator(TRAINING_TEXTS, trainers.BpeTrainer(vocab_size=500, show_progress=False))
    if lowercase:
        reference.normalizer = normalizers.Lowercase()
    model = write_bpe_gguf(
        tmp_path / "m.gguf", reference, "whitespace", pre="whitespace", normalizer__lowercase=lowercase
    )
    texts = seeded_texts(ENGLISH.replace("HTTP", "").replace("THEY'RE", "THE"), "東京の天気 語")
    assert_same(model, reference, texts, decode=False)


def test_dna_is_read_six_bases_at_a_time(tmp_path):
    reference = byte_level_family("qwen2")
    tokens, types = gguf_vocabulary(reference)
    extra = ["<dna>", "</dna>", "<oov>", "ACGTAC\ue000", "GGAAAA\ue000"]
    start, end, unknown, whole, filled = range(len(tokens), len(tokens) + 5)
    merges = [" ".join(pair) for pair in json.loads(reference.to_str())["model"]["merges"]]
    model = write_gguf(
        tmp_path / "m.gguf", "hybriddna", tokens + extra, types + [TYPE.NORMAL] * 5, merges=merges, pre="qwen2"
    )
    _, [ours] = run_probe(model, ["the gene <dna>acgTACNNNNNNGG</dna> ACGTAC<dna>ACGTAC"])
    before, between = (reference.encode(text).ids for text in ("the gene ", " ACGTAC"))
    assert ours["ids"] == [*before, start, whole, unknown, filled, end, *between, start, whole]
    assert bytes.fromhex(ours["decoded"]) == b"the gene <dna>ACGTAC<oov>GGAAAA</dna> ACGTAC<dna>ACGTAC"
