"""`run` on diffusion models, against a plain loop around their oracle."""

import importlib

import numpy as np
import pytest
import torch
from architectures.harness import CONTEXT
from architectures.tasks import EXACT, MASK, MaskedLogits
from support.byte_tokenizer import EOS, SPECIAL, VOCABULARY, encode
from support.program import attempt, inferrel, refusal

PROMPT = "Once upon a time"
LETTERS = encode(bytes(range(ord("a"), ord("z") + 1)))
# Only letters are allowed, so that the text tells the tokens.
FORBIDDEN = [token for token in range(VOCABULARY) if token not in LETTERS]


def allowing(*tokens):
    return [word for token in FORBIDDEN if token not in tokens for word in ("-l", f"{token}-inf")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    variants = {name: importlib.import_module(f"architectures.cases.{name}").VARIANTS for name in ("dream", "llada")}
    return {
        name: (each["published"].instantiate(), each["published"].build(name, MaskedLogits(1), path).folder)
        for name, each in variants.items()
        for path in [tmp_path_factory.mktemp(name)]
    }


def reference(model, shifts, blocks, bias):
    """`blocks` lists, for each block, how many tokens each of its steps fills."""
    text = torch.tensor(encode(PROMPT) + [MASK] * sum(map(sum, blocks)))
    end = len(PROMPT)
    for counts in blocks:
        end += sum(counts)
        for count in counts:
            logits = model(text[None], use_cache=False).logits[0].roll(int(shifts), dims=0)
            confidence, tokens = (logits + bias).softmax(dim=1).max(dim=1)
            confidence[text != MASK] = confidence[end:] = -1
            places = confidence.topk(count).indices
            text[places] = tokens[places]
    return "".join("$" if token == EOS else chr(token - len(SPECIAL)) for token in text[len(PROMPT) :].tolist())


def letters_only():
    return torch.zeros(VOCABULARY).index_fill(0, torch.tensor(FORBIDDEN), -np.inf)


def run(folder, *flags):
    return inferrel("run", folder, "-p", PROMPT, *EXACT, *flags).removesuffix("\n")


@pytest.mark.parametrize("name", ["dream", "llada"])
@pytest.mark.parametrize(
    ("flags", "blocks"),
    [
        (["-n", 40], [[1] * 32, [1] * 8]),
        (["-n", 22, "--diffusion-steps", 6, "--diffusion-block-length", 11], [[4, 4, 3], [4, 4, 3]]),
        (["-n", 10, "--diffusion-steps", 1, "--diffusion-block-length", 4], [[4], [4], [2]]),
        (["-n", 5, "--diffusion-steps", 99, "--diffusion-block-length", 99], [[1] * 5]),
    ],
)
def test_greedy_answers(models, name, flags, blocks):
    model, folder = models[name]
    assert run(folder, "--temp", 0, *flags, *allowing(MASK)) == reference(
        model, name == "dream", blocks, letters_only()
    )


@pytest.mark.parametrize("name", ["dream", "llada"])
def test_a_converted_file_gives_the_same_answer(models, name, tmp_path):
    inferrel("convert", models[name][1], "-o", tmp_path / "model.gguf")
    flags = ["-n", 12, "--temp", 0, *allowing()]
    assert run(tmp_path / "model.gguf", *flags) == run(models[name][1], *flags)


def test_the_answer_ends_at_its_first_end_token_or_stop(models):
    model, folder = models["llada"]
    bias = letters_only()
    for bias[EOS] in np.arange(-1, 6, 0.25):
        answer, ended, _ = reference(model, False, [[2] * 8] * 2, bias).partition("$")
        if ended:
            break
    assert ended and len(answer) > 1
    flags = ["--temp", 0, "-n", 32, "--diffusion-steps", 16, "--diffusion-block-length", 16]
    flags += [*allowing(EOS), "-l", f"{EOS}{bias[EOS]:+}"]
    assert run(folder, *flags) == answer
    assert run(folder, *flags, "--stop", answer[-1]) == answer.partition(answer[-1])[0]


def test_a_seed_decides_a_sampled_answer(models):
    first, again, other = (run(models["llada"][1], "-n", 16, "--temp", 1, "-s", s, *allowing()) for s in (1, 1, 2))
    assert first == again != other and len(first) == 16


def test_limits(models):
    folder = models["llada"][1]
    cut = attempt("run", folder, "-p", PROMPT, "--diffusion-steps", 4, *allowing())
    assert len(cut.stdout) == 129 and "cut short at 128 tokens" in cut.stderr
    full = attempt("run", folder, "-p", PROMPT, "-c", 20, *allowing())
    assert len(full.stdout) == 5 and "context of 20 tokens is full" in full.stderr
    assert run(folder, "-n", 0) == ""
    assert "shorten it" in refusal("run", folder, "-p", "x" * CONTEXT)
    assert "schema or a grammar" in refusal("run", folder, "-p", PROMPT, "--regex", "a+")
    assert "it has unmask" in refusal("perplexity", folder, "-p", PROMPT)
