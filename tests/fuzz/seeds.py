"""Writes the first inputs of each fuzzer, the words that it may insert, and the models that some need."""

import base64
import importlib
import io
import json
import re
import shutil
import struct
import sys
import tempfile
import zipfile
from pathlib import Path

import gguf
import numpy as np
import torch
from architectures.test_parity import CASES, task_of
from support import byte_tokenizer, replies, tokenization
from support.models import write_gguf
from support.program import attempt

from server import models as served
from text import test_constraints, test_jinja, test_tool_calls

SOURCE = Path(__file__).parents[2] / "src"
# The sources whose string literals are a fuzzer's words.
READERS = {
    "constraint": "text/grammar/*.cpp",
    "gguf": "text/tokenizers/gguf_*.cpp",
    "jinja": "text/jinja/*.cpp",
    "pickle": "loading/pytorch/*.cpp",
    "reply": "text/chat/formats/*.h",
    "request": "server/**/*.cpp",
    "safetensors": "loading/*.cpp",
    "settings": "loading/metadata.h",
    "tokenizer": "text/tokenizers/*.cpp",
}
WORDS = ["<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "▁ab", "##b", "Ġ", "<0x43>", "[UNK]", "[CLS]", "[SEP]"]
# One key, "a", whose replacement is "b".
CHARACTER_MAP = struct.pack("<257I", 1024, *[0] * 97, 0x561, *[0] * 158) + b"b\0"


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def packed(files):
    def content(value):
        return value if isinstance(value, bytes) else value.encode() if isinstance(value, str) else compact(value)

    return b"\n@@".join(name.encode() + b"\n" + content(value) for name, value in files.items())


def gguf_seeds(scratch):
    def file(keys, tensors):
        return write_gguf(scratch / "seed.gguf", "llama", keys, tensors).read_bytes()

    for model in ["gpt2", "llama", "bert", "t5", "rwkv", "plamo2", "gemma4"]:
        keys = {"model": model, "tokens": WORDS, "token_type": [2, 3, 3, *[1] * 7, 6, 3, 3, 4], "merges": ["a b"]}
        keys |= {"scores": [-1.0] * len(WORDS), "bos_token_id": 1, "eos_token_id": 2, "unknown_token_id": 0}
        keys |= {"pre": "qwen2", "add_bos_token": True} | (
            {"precompiled_charsmap": CHARACTER_MAP} if model == "t5" else {}
        )
        yield file({f"tokenizer.ggml.{key}": value for key, value in keys.items()}, {})
    yield file(byte_tokenizer.gguf_keys() | {"tokenizer.chat_template": "a"}, {})
    for kind, (_, size) in gguf.GGML_QUANT_SIZES.items():
        yield file({"general.alignment": 32, "lists": [[1], [2]]}, {"w": (np.ones((1, size), np.uint8), kind)})
    halves = {f"w.lora_{half}": np.ones((2, 2), np.float32) for half in "ab"}
    yield file({"config": '{"a":[1]}', "tokenizer": "{}"}, halves)


def safetensors_seeds(_):
    def weights(**tensors):
        header, end = {"__metadata__": {"a": "b"}}, 0
        for name, (kind, shape, size) in tensors.items():
            header[name] = {"dtype": kind, "shape": shape, "data_offsets": [end, end := end + size]}
        return compact(header) + b"\n" + b"1" * end

    def folder(settings, **tensors):
        return {"config.json": {"quantization_config": settings}, "model.safetensors": weights(**tensors)}

    plain = weights(a=("F32", [2, 2], 16), b=("BF16", [], 2), c=("I64", [0], 0))
    index = {"weight_map": {"a": "a.safetensors"}}
    yield packed({"config.json": '{"a":[NaN,{"b":1}]}', "model.safetensors.index.json": index, "a.safetensors": plain})
    yield packed({"config.json": {}, "modules.json": [{"type": "a", "path": "."}], "model.safetensors": plain})
    fp8 = {"quant_method": "fp8", "weight_block_size": [2, 2]}
    yield packed(folder(fp8, w=("F8_E4M3", [3, 4], 12), w_scale_inv=("F32", [2, 2], 16)))
    yield packed(folder({"quant_method": "mxfp4"}, w_blocks=("U8", [2, 1, 16], 32), w_scales=("U8", [2, 1], 2)))
    halves = {f"base_model.model.w.lora_{half}.weight": ("F16", [2, 2], 8) for half in "AB"}
    yield packed({"adapter_config.json": {"lora_alpha": 1}, "adapter_model.safetensors": weights(**halves)})


def pickle_seeds(_):
    square = torch.ones(2, 3)
    weights = {"a": square, "b": square.T, "c": torch.nn.Parameter(square.half()), "d": square[1, ::2]}
    for content in [weights, {"model": torch.nn.Linear(2, 1).state_dict(), "rate": 0.1, "steps": [1, 2**40]}]:
        for is_zip in [False, True]:
            for protocol in [2, 4]:
                torch.save(
                    content, file := io.BytesIO(), pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip
                )
                yield file.getvalue()
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w") as archive,
        archive.open("a/data.pkl", "w", force_zip64=True) as member,
    ):
        member.write(b"}.")
    yield file.getvalue()


def tokenizer_seeds(_):
    ids = {word: id for id, word in enumerate(WORDS)}
    models = [
        {"type": "BPE", "vocab": ids, "merges": ["a b", ["▁", "ab"]], "unk_token": "<unk>", "byte_fallback": True},
        {"type": "Unigram", "vocab": [[word, -1.0] for word in WORDS], "unk_id": 0},
        {"vocab": ids, "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9},
    ]
    mapped = {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(CHARACTER_MAP).decode()}
    references = [tokenization.published(name) for name in (tokenization.MINILM, tokenization.ROBERTA)]
    references += [tokenization.byte_level_family(pre) for pre in ("qwen2", "llama-bpe")]
    references += [tokenization.sentencepiece_family(family) for family in ("llama2", "mistral", "gemma")]
    added = [
        {"id": 1, "content": "<s>", "special": True, "normalized": True},
        {"id": 20, "content": "é", "lstrip": True},
    ]
    settings = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "chat_template": "a", "add_bos_token": True}
    for reference in references:
        stages = {key: value for key, value in json.loads(reference.to_str()).items() if key != "model"}
        stages = json.loads(re.sub(r'("ids": \[)\d+', r"\g<1>1", json.dumps(stages | {"added_tokens": added})))
        for model in models:
            yield packed({"tokenizer.json": stages | {"model": model}, "tokenizer_config.json": settings})
    yield packed({"tokenizer.json": {"normalizer": mapped, "model": models[1]}})
    pieces = [
        tokenization.trained_sentencepiece(
            True, model_type=kind, vocab_size=200, byte_fallback=False, character_coverage=0.98
        ).serialized_model_proto()
        for kind in ("bpe", "unigram")
    ]
    older = [
        ("Bert", {"vocab.txt": "\n".join(WORDS), "added_tokens.json": {"é": 14}}),
        ("Roberta", {"vocab.json": ids, "merges.txt": "#version\na b", "special_tokens_map.json": settings}),
        ("Rwkv", {"rwkv_vocab_v20230424.txt": "1 'a' 1\n2 b'\\xff' 1\n3 '\\u00e9' 2"}),
        ("Plamo", {"tokenizer.jsonl": '["a",-1,"NORMAL"]\n["<0x43>",0,"BYTE"]'}),
        ("Llama", {"tokenizer.model": pieces[0]}),
        ("T5", {"spiece.model": pieces[1]}),
        ("XLMRoberta", {"sentencepiece.bpe.model": pieces[1]}),
    ]
    for name, files in older:
        yield packed({"tokenizer_config.json": {"tokenizer_class": name, "extra_ids": 2}, **files})


def jinja_seeds(_):
    names = "".join(f"{{% set {name} = {value!r} %}}" for name, value in test_jinja.VARIABLES.items())
    for text in [*(f"{{{{ {line} }}}}" for line in test_jinja.EXPRESSIONS), *test_jinja.TEMPLATES]:
        yield "".join(f"{{% set {part}" for part in names.split("{% set ")[1:] if part.split()[0] in text) + text
    yield from replies.FAMILIES.values()


def reply_seeds(_):
    probe = replies.Probe()
    calls = [replies.call("f", "call_ab-12", s="<é>", n=1.5, l=[1], o={"a": None}), replies.call("g", "call_ab-13")]
    for family in replies.FAMILIES:
        text = test_tool_calls.written(probe, family, calls, reasoning="Hm.", content="So é!")
        yield from (bytes([format, 0, 0]) + text.encode() for format in range(len(replies.FAMILIES)))
    probe.close()


def constraint_seeds(_):
    yield from (b"s" + compact(schema) for schema, _ in test_constraints.SCHEMAS)
    yield from ["r^(a|[^\\d\\u00e9-z]{2,3}?)+\\.(?:b*)$", "r\\w{4}|[[:alpha:]]\\x41?"]
    yield 'groot ::= a{1,3} | "\\u00e9" [^a-c\\n]* # note\na ::= ("{" root? "}")+ .'


def request_seeds(samples):
    served.chat_gguf(samples / "chat")
    served.saved_folder(samples / "embed", "BertModel", {})
    served.saved_folder(samples / "rerank", "BertForSequenceClassification", {"num_labels": 1})
    tool, schema = served.STAT, served.CHOICE
    function = tool["function"]
    made = {"id": "a", "type": "function", "function": {"name": "stat", "arguments": '{"path":"a"}'}}
    user = {"role": "user", "content": [{"type": "text", "text": "a"}]}
    history = [user, {"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": "a", "content": "b"}]
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "stat", "input": {}}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "b"}]}
    items = [{"role": "user", "content": "a"}, {"type": "function_call", "call_id": "a", **made["function"]}]
    items.append({"type": "function_call_output", "call_id": "a", "output": "b"})
    sampling = {"temperature": 0.5, "top_k": 3, "top_p": 0.9, "seed": 1, "stop": ["b"], "repeat_penalty": 1.1}
    bodies = [
        ("/v1/chat/completions", {"messages": history, "tools": [tool], "tool_choice": "required"}),
        ("/v1/chat/completions", {"messages": [user], "n": 2, "logprobs": True, "logit_bias": {"5": 1}, **sampling}),
        ("/v1/chat/completions", {"messages": [user], "response_format": {"type": "json_object", "schema": schema}}),
        ("/v1/completions", {"prompt": ["a", "b"], "echo": True, "logprobs": 2, "max_tokens": 2}),
        ("/v1/responses", {"input": items, "tools": [{"type": "function", **function}], "instructions": "a"}),
        ("/v1/responses/input_tokens", {"input": "a"}),
        (
            "/v1/messages",
            {
                "messages": [user, use, result],
                "max_tokens": 2,
                "system": "a",
                "tools": [{"name": "stat", "input_schema": schema}],
            },
        ),
        ("/v1/messages/count_tokens", {"messages": [user]}),
        ("/api/chat", {"messages": served.HELLO, "tools": [tool], "options": sampling, "keep_alive": "5m"}),
        ("/api/generate", {"prompt": "a", "format": schema, "options": {"num_predict": 2}}),
        ("/completion", {"prompt": ["a", 5], "n_probs": 2, "grammar": 'root ::= "a"+', "dry_multiplier": 1}),
        ("/infill", {"input_prefix": "a", "input_suffix": "b"}),
        ("/tokenize", {"content": "é", "with_pieces": True}),
        ("/detokenize", {"tokens": [5, 200]}),
        ("/apply-template", {"messages": history}),
        ("/api/show", {"verbose": True}),
        ("/v1/embeddings", {"model": "embed", "input": ["a", "b"], "encoding_format": "base64", "dimensions": 4}),
        ("/embedding", {"model": "embed", "content": [[5, 6]]}),
        ("/api/embed", {"model": "embed", "input": "a", "truncate": True}),
        ("/rerank", {"model": "rerank", "query": "a", "documents": ["b", {"text": "c"}], "top_n": 1}),
    ]
    for path, body in bodies:
        for stream in [False, True]:
            yield path.encode() + b"\n" + compact({"model": "chat", "stream": stream, **body})


def settings_seeds(samples):
    (models := samples / "architectures").mkdir(exist_ok=True)
    for name in sorted(CASES):
        variant = next(iter(importlib.import_module(f"architectures.cases.{name}").VARIANTS.values()))
        with tempfile.TemporaryDirectory() as scratch:
            built = variant.build(name, task_of(name, variant), Path(scratch))
            if built.folder:
                shutil.copytree(built.folder, models / f"{name}.folder", dirs_exist_ok=True)
                attempt("convert", built.folder, "-o", models / name)
            if built.gguf:
                shutil.copy(built.gguf, models / name)
    yield from (f"{model.name}\n" for model in models.iterdir())


def write(folder, name):
    (corpus := folder / name).mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(globals()[f"{name}_seeds"](folder)):
        (corpus / f"seed-{index}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    sources = "".join(path.read_text() for path in SOURCE.glob(READERS[name]))
    words = {'"a"', *re.findall(r'"[!#-\[\]-~]{1,30}"', sources)}
    (folder / f"{name}.words").write_text("\n".join(sorted(words)) + "\n")


if __name__ == "__main__":
    for fuzzer in sys.argv[2:]:
        write(Path(sys.argv[1]), fuzzer)
