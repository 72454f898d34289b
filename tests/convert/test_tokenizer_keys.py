"""A converted file tokenizes as its folder does: always here, and in llama.cpp unless `convert` says otherwise."""

import shutil

import gguf
import numpy as np
import pytest
from support import llama_cpp
from support.models import Folder
from support.program import attempt, inferrel
from support.tokenization import (
    ADDED_WORDS,
    BYTE_LEVEL_PATTERNS,
    ENGLISH,
    FOREIGN,
    GPT2,
    MINILM,
    ROBERTA,
    SMOLLM,
    T5,
    all_texts,
    assert_same,
    byte_level_family,
    download,
    our_ids,
    plamo_folder,
    published,
    run_probe,
    rwkv_folder,
    seeded_texts,
    sentencepiece_family,
    sentencepiece_folder,
    some_added_tokens,
    trained_sentencepiece,
    with_settings,
    write_folder,
)
from tokenizers import AddedToken, Regex, pre_tokenizers, processors

WARNING = "other programs will give other tokens"
# Without what llama.cpp only approximates: marks, controls, case beyond ASCII, and WordPiece's longest word.
PLAIN_TEXTS = seeded_texts(ENGLISH.replace("~", ""), "東京の天気 語 中文，测试。 € …", count=60)
PLAIN_TEXTS.remove("a" * 101)


def narrow_model(rows):
    """A model that is little but its embedding."""
    config = {
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": rows,
        "tie_word_embeddings": True,
        "rms_norm_eps": 1e-5,
    }
    config |= dict(
        hidden_size=2, intermediate_size=2, num_hidden_layers=1, num_attention_heads=1, max_position_embeddings=64
    )
    shapes = {"embed_tokens": (rows, 2), "norm": 2}
    shapes |= {f"layers.0.{name}_layernorm": 2 for name in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (2, 2) for name in "qkvo"}
    shapes |= {f"layers.0.mlp.{name}_proj": (2, 2) for name in ("gate", "up", "down")}
    return Folder(config, {f"model.{name}.weight": np.ones(shape, np.float32) for name, shape in shapes.items()}, {})


def convert(folder, spare_rows=3, **config):
    """Puts a model beside the folder's tokenizer. Gives the converted file, and what `convert` said."""
    model = narrow_model(run_probe(folder, [])[0]["size"] + spare_rows)
    model.config |= config
    result = attempt("convert", model.write(folder), "-o", folder / "model.gguf")
    assert result.returncode == 0, result.stderr
    return folder / "model.gguf", result.stderr


def assert_exact(folder, model, texts):
    for flags in ([], ["--plain"]):
        ours, theirs = (run_probe(path, texts, *flags)[1] for path in (model, folder))
        assert [(each["ids"], each["decoded"]) for each in ours] == [(each["ids"], each["decoded"]) for each in theirs]


def assert_llama_cpp_agrees(folder, model, texts=PLAIN_TEXTS):
    for text, ours, theirs in zip(texts, our_ids(folder, texts), llama_cpp.tokenize(model, texts)):
        assert ours == theirs, ascii(text)


def key(model, name):
    return gguf.GGUFReader(model).get_field(name).contents()


def copy_of(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "model")


@pytest.mark.parametrize("name", [SMOLLM, GPT2, ROBERTA, MINILM, T5])
def test_published_tokenizer(tmp_path, name):
    folder = copy_of(download(name), tmp_path)
    model, notes = convert(folder)
    assert_exact(folder, model, all_texts(some_added_tokens(published(name))))
    # GGUF cannot say that T5 keeps a space at the end of a text, nor that RoBERTa's <mask> takes the one before it.
    assert (WARNING in notes) == (name in (T5, ROBERTA))
    assert_llama_cpp_agrees(folder, model, [text.strip() for text in PLAIN_TEXTS] if name == T5 else PLAIN_TEXTS)


@pytest.mark.parametrize("pre", BYTE_LEVEL_PATTERNS)
def test_the_split_rule_is_found_by_what_it_does(tmp_path, pre):
    reference = byte_level_family(pre)
    model, notes = convert(write_folder(tmp_path, reference))
    assert key(model, "tokenizer.ggml.pre") == pre
    assert WARNING not in notes
    assert_same(model, reference, all_texts(ADDED_WORDS))
    assert_llama_cpp_agrees(tmp_path, model, [*PLAIN_TEXTS, ADDED_WORDS])


@pytest.mark.parametrize("family", ["llama2", "mistral", "gemma"])
def test_merges_become_scores(tmp_path, family):
    reference = sentencepiece_family(family)
    model, notes = convert(write_folder(tmp_path, reference))
    assert_same(model, reference, all_texts(ADDED_WORDS))
    # Mistral's pipeline puts no second space before a text that starts with one.
    assert (WARNING in notes) == (family == "mistral")
    assert_llama_cpp_agrees(tmp_path, model, [text.strip() for text in PLAIN_TEXTS])


@pytest.mark.parametrize(
    "write",
    [
        rwkv_folder,
        plamo_folder,
        lambda folder: sentencepiece_folder(folder, trained_sentencepiece(True)),
        lambda folder: sentencepiece_folder(folder, trained_sentencepiece(False, user_defined_symbols="<sep>,▁▁▁")),
    ],
    ids=["rwkv", "plamo2", "sentencepiece", "user symbols"],
)
def test_tokenizer_without_json(tmp_path, write):
    write(tmp_path)
    model, notes = convert(tmp_path)
    assert WARNING not in notes
    assert_exact(tmp_path, model, all_texts("<sep>"))
    texts = seeded_texts(ENGLISH, FOREIGN, "<sep>")
    if write is plamo_folder:  # llama.cpp never adds its BOS
        assert [ids[1:] for ids in our_ids(model, texts)] == llama_cpp.tokenize(model, texts)
    else:
        assert_llama_cpp_agrees(tmp_path, model, texts)


def with_own_pattern(reference):
    reference.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex("[a-e]+"), "isolated"), reference.pre_tokenizer]
    )


def with_stripping_token(reference):
    reference.add_special_tokens([AddedToken("<think>", rstrip=True)])


def with_two_opening_tokens(reference):
    tokens = [(text, reference.token_to_id(text)) for text in ("<s>", "</s>")]
    reference.post_processor = processors.TemplateProcessing("</s> <s> $A", special_tokens=tokens)


@pytest.mark.parametrize("change", [with_own_pattern, with_stripping_token, with_two_opening_tokens])
def test_what_gguf_cannot_say_is_kept_and_reported(tmp_path, change):
    reference = byte_level_family("qwen2")
    change(reference)
    model, notes = convert(write_folder(tmp_path, reference))
    assert WARNING in notes
    assert_same(model, reference, all_texts(ADDED_WORDS))
    inferrel("quantize", model, tmp_path / "again.gguf", "F16")
    assert_same(tmp_path / "again.gguf", reference, all_texts(ADDED_WORDS))


def test_tokens_without_an_embedding_are_left_out_and_reported(tmp_path):
    reference = byte_level_family("qwen2")
    model, notes = convert(write_folder(tmp_path, reference), spare_rows=-2)
    assert "last 2 of" in notes
    assert len(key(model, "tokenizer.ggml.tokens")) == reference.get_vocab_size() - 2


def test_equal_spellings_stay_apart_for_llama_cpp(tmp_path):
    (tmp_path / "vocab.txt").write_text(
        "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n##b\na\n##▁c\nc\n##\n", encoding="utf-8"
    )
    model, _ = convert(with_settings(tmp_path, tokenizer_class="BertTokenizer"))
    assert our_ids(model, ["ab a▁c c"]) == [[2, 7, 6, 7, 8, 9, 3]]
    assert llama_cpp.tokenize(model, ["ab c"]) == [[2, 7, 6, 9, 3]]


def test_chat_templates_and_end_tokens(tmp_path):
    reference = byte_level_family("qwen2")
    templates = [
        {"name": "default", "template": "{{ image_token }}{{ eos_token }}"},
        {"name": "tool_use", "template": "tools"},
    ]
    with_settings(write_folder(tmp_path, reference), eos_token="</s>", image_token="<table>", chat_template=templates)
    ends = [reference.token_to_id(text) for text in ("<|im_end|>", "</s>")]
    model, _ = convert(tmp_path, eos_token_id=ends)
    assert [key(model, f"tokenizer.ggml.{role}_token_id") for role in ("eot", "eos")] == ends
    assert key(model, "tokenizer.chat_template") == templates[0]["template"]
    assert key(model, "tokenizer.chat_template.tool_use") == "tools"
    assert key(model, "inferrel.chat_variable.image_token") == "<table>"
