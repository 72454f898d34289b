"""The commands other than `run`, and the flags that they share."""

import csv
import json
import os
import re

import numpy as np
import pytest
from architectures.harness import CONTEXT, LAYERS, Transformers, assert_close
from architectures.tasks import TextVectors
from cli.tiny_models import WIDTH, random_folder, random_tensors
from support.byte_tokenizer import VOCABULARY, encode
from support.program import array, attempt, inferrel, logits, refusal, report

TEXT = "Forty kinds of bird visit the marsh in a year, and nine of them stay for the winter."


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return Transformers("BertModel").build("bert", TextVectors(), tmp_path_factory.mktemp("encoder")).folder


def json_lines(*arguments, **options):
    return [json.loads(line) for line in inferrel(*arguments, **options).splitlines()]


# The grammar


def test_help_and_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", inferrel("--version"))
    assert "--temp" in inferrel("run", "--help")
    bare = attempt()
    assert bare.returncode == 2 and "perplexity" in bare.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["sing"], "sing"),
        (["run"], "model is required"),
        (["run", "m", "--owl"], "--owl"),
        (["run", "m", "-t", "x"], "--threads"),
    ],
)
def test_usage_errors_point_to_the_help(arguments, cause):
    assert attempt(*arguments).returncode == 2
    assert cause in refusal(*arguments) and "--help" in refusal(*arguments)


@pytest.mark.parametrize(
    ("command", "own"),
    [("run", ["-p", "x", "-n", 30, "-s", 1]), ("perplexity", ["-p", TEXT]), ("embed", ["-p", TEXT])],
)
def test_common_flags_go_anywhere(model, encoder, command, own):
    path = encoder if command == "embed" else model
    common = ["-t", 1, "-q", "Q4_0", "--precision", "f32", "--device", "cpu"]
    expected = inferrel(command, path, *own, *common)
    assert inferrel(*common, command, path, *own) == expected
    assert inferrel(command, *common, path, *own) == expected
    assert inferrel(command, *own, *common, "-m", path) == expected
    assert inferrel(command, path, *own) != expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["-q", "Q9"], "Q9"), (["--device", "abacus"], "inferrel devices"), (["--precision", "f8"], "f32")],
)
def test_bad_common_flags(model, flags, cause):
    assert cause in refusal("run", model, "-p", "x", *flags)


def test_a_model_is_refused_for_what_it_cannot_do(encoder):
    assert "lacks the capability generate" in refusal("run", encoder, "-p", "x")


# logits and perplexity


def test_logits_need_no_tokenizer(tmp_path, folder):
    bare = random_folder()
    bare.files.clear()
    rows = logits(bare.write(tmp_path), [5, 6, 7])
    assert (rows.shape, rows.dtype) == ((3, VOCABULARY), np.float32)
    np.testing.assert_array_equal(rows, logits(folder, [5, 6, 7, 8])[:3])


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [(f"5,{VOCABULARY}", "outside the model's vocabulary"), ("5,-1", "token -1"), ("5," * CONTEXT + "5", "257 tokens")],
    ids=["high", "negative", "long"],
)
def test_failed_logits_leave_an_earlier_file_alone(tmp_path, model, tokens, cause):
    (tmp_path / "out.npy").write_text("earlier")
    assert cause in refusal("logits", model, "--tokens", tokens, "-o", tmp_path / "out.npy")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_output_that_cannot_be_written(tmp_path, model):
    assert "cannot write" in refusal("logits", model, "--tokens", 5, "-o", tmp_path / "absent" / "out.npy")
    assert "not an ordinary file" in refusal("logits", model, "--tokens", 5, "-o", "/dev/stdout")


def surprises(model, tokens):
    rows = logits(model, tokens[:-1]).astype(np.float64)
    return np.logaddexp.reduce(rows, axis=1) - rows[np.arange(len(rows)), tokens[1:]]


@pytest.mark.parametrize("window", [CONTEXT, 32])
def test_perplexity_scores_each_token_once_in_half_overlapping_windows(model, window):
    tokens = encode(TEXT)
    losses = list(surprises(model, tokens[: window + 1]))
    while len(losses) < len(tokens) - 1:
        end = min(len(losses) + window // 2, len(tokens) - 1)
        losses.extend(surprises(model, tokens[end - window : end + 1])[len(losses) - end :])
    line = inferrel("perplexity", model, "-c", window, stdin=TEXT)
    value, error, count = map(float, re.fullmatch(r"perplexity (\S+) \+/- (\S+) over (\d+) tokens\n", line).groups())
    assert count == len(tokens) - 1
    assert value == pytest.approx(np.exp(np.mean(losses)), rel=1e-5)
    assert error == pytest.approx(value * np.std(losses, ddof=1) / count**0.5, rel=1e-4)


def test_perplexity_needs_two_tokens(model):
    assert "fewer than 2 tokens" in refusal("perplexity", model, "-p", "x")


# embed


def test_embed_takes_texts_files_and_lines_alike(tmp_path, encoder):
    texts = ["Crème brûlée", "東京の天気", "x"]
    files = [tmp_path / f"{index}.txt" for index in range(len(texts))]
    for file, text in zip(files, texts):
        file.write_bytes(f"\ufeff{text}\r\n".encode())
    vectors = array("embed", encoder, "-p", *texts)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 1, 1])
    np.testing.assert_array_equal(array("embed", encoder, stdin="\ufeff" + "\r\n".join(texts) + "\r\n"), vectors)
    np.testing.assert_array_equal(array("embed", "-m", encoder, *files), vectors)

    records = json_lines("embed", encoder, *files)
    assert [(record["index"], record["file"]) for record in records] == list(enumerate(map(str, files)))
    np.testing.assert_array_equal(np.float32([record["embedding"] for record in records]), vectors)


def test_embed_keeps_the_order_over_many_batches(encoder):
    lines = [f"{index} {TEXT[:index]}" for index in range(64)]
    vectors = array("embed", encoder, stdin="\n".join(lines))
    np.testing.assert_array_equal(array("embed", encoder, stdin="\n".join(reversed(lines))), vectors[::-1])
    np.testing.assert_array_equal(array("embed", encoder, "-p", lines[40])[0], vectors[40])


def test_embed_without_pooling_gives_a_vector_for_each_token(encoder):
    records = json_lines("embed", encoder, "--pooling", "none", "-p", "abc", "[d, e]", "[]", "{}")
    assert [len(record["embedding"]) for record in records] == [3, 6, 2, 2]


def test_embed_names_the_input_at_fault(encoder):
    assert f"input 2 has 300 tokens, but the model's context holds {CONTEXT}" in refusal(
        "embed", encoder, "-p", "a", "b" * 300
    )
    assert "input 2 has no tokens" in refusal("embed", encoder, stdin="a\n\nb\n")
    assert "nothing to embed" in refusal("embed", encoder)


# bench


def test_bench_has_the_fields_of_llama_bench(model):
    records = json.loads(
        inferrel("bench", "-m", model, "-p", 32, "-n", 8, "-d", "0,70", "-t", 2, "-r", 3, "-o", "json")
    )
    tests = [(record["n_prompt"], record["n_gen"], record["n_depth"], record["n_threads"]) for record in records]
    assert tests == [(32, 0, 0, 2), (0, 8, 0, 2), (32, 0, 70, 2), (0, 8, 70, 2)]
    for record in records:
        rates = (record["n_prompt"] + record["n_gen"]) * 1e9 / np.array(record["samples_ns"])
        assert len(rates) == 3
        assert record["avg_ts"] == pytest.approx(rates.mean(), rel=1e-3)


def test_bench_formats(model):
    command = ["bench", model, "-p", 0, "-n", 4, "-r", 1, "-t", "1,2", "-o"]
    assert [record["n_threads"] for record in json_lines(*command, "jsonl")] == [1, 2]
    assert [row["n_threads"] for row in csv.DictReader(inferrel(*command, "csv").splitlines())] == ["1", "2"]
    assert inferrel(*command, "md").count("| tg4 ") == 2
    assert "nothing to measure" in refusal("bench", model, "-p", 0, "-n", 0)


def test_bench_profiles_operations_against_measured_limits(model):
    command = ["bench", model, "-p", 32, "-n", 8, "-r", 1, "--profile"]
    prompt, generation = json.loads(inferrel(*command, "-o", "json"))
    for record in prompt, generation:
        operations = {entry["operation"]: entry for entry in record["operations"]}
        assert sum(entry["percent_of_time"] for entry in operations.values()) == pytest.approx(100, abs=1)
        assert {"attention", "embed", "between operations"} <= set(operations)
        assert any(name.startswith("product ") for name in operations)
        assert min(record[f"peak_{kind}_per_s"] for kind in ("bytes", "f32", "int16", "int8")) > 0
    # Generation reads the weights for each token, and a prompt once.
    assert prompt["limit_ts"] > generation["limit_ts"] > 0
    assert "% reached" in inferrel(*command)
    (limits,) = json.loads(inferrel("-t", 1, "devices", "--limits", "--json"))
    assert limits["threads"] == 1 and limits["peak_bytes_per_s"] > 0


def test_threads_follow_the_affinity_mask_unless_given(model):
    def threads(*flags):
        one_core = {min(os.sched_getaffinity(0))}
        command = [*flags, "bench", model, "-p", 4, "-n", 0, "-r", 1, "-o", "jsonl"]
        return json_lines(*command, preexec_fn=lambda: os.sched_setaffinity(0, one_core))[0]["n_threads"]

    assert (threads(), threads("-t", 2)) == (1, 2)


# Descriptions


@pytest.mark.parametrize("form", ["model", "folder"])
def test_inspect(request, form):
    path = request.getfixturevalue(form)
    tensors = random_tensors().values()
    found = report("inspect", path, "--tensors", "--metadata")
    expected = {
        "architecture": "llama",
        "parameters": sum(tensor.size for tensor in tensors),
        "bytes": sum(tensor.nbytes for tensor in tensors),
        "types": ["F32"],
        "block_count": LAYERS,
        "embedding_length": WIDTH,
        "vocab_size": VOCABULARY,
    }
    assert {key: found[key] for key in expected} == expected
    assert sorted(tensor["shape"] for tensor in found["tensors"]) == sorted(list(tensor.shape) for tensor in tensors)
    assert {"key": {"model": "llama.block_count", "folder": "num_hidden_layers"}[form], "value": LAYERS} in found[
        "metadata"
    ]
    assert re.search(r"^architecture +llama$", inferrel("inspect", path), re.MULTILINE)


def test_architectures():
    listed = {entry["name"]: entry for entry in report("architectures")}
    assert "MistralForCausalLM" in listed["llama"]["hf_classes"]
    assert "generate" in listed["llama"]["capabilities"] and "generate" not in listed["bert"]["capabilities"]
    assert re.findall(r"^\| (\w\S*)", inferrel("architectures"), re.MULTILINE) == ["name", *listed]


def test_every_listed_device_gives_the_same_logits(model):
    devices = report("devices")
    assert "cpu" in [device["name"] for device in devices]
    expected = logits(model, encode(TEXT), "--precision", "f32")
    for device in devices:
        assert_close(logits(model, encode(TEXT), "--precision", "f32", "--device", device["name"]), expected)


def test_llama_cpp_spellings(model):
    flags = ["-p", "ab", "-n", 4, "--temp", 0]
    assert inferrel("run", "-hf", model, "-no-cnv", "-ngl", 99, *flags) == inferrel("run", model, "--raw", *flags)
