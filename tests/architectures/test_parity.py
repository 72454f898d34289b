"""Every registered architecture against its oracle. harness.py says how to add a case."""

import importlib
import subprocess
from pathlib import Path

import numpy as np
import pytest
from architectures.harness import assert_close
from architectures.tasks import BY_CAPABILITY, EXACT, Logits
from support.checkpoints import PROBES
from support.program import GPU, inferrel, needs_gpu, report

CAPABILITIES = {entry["name"]: entry["capabilities"] for entry in report("architectures")}
CASES = {path.stem for path in (Path(__file__).parent / "cases").glob("*.py")}


def assert_near_llama_cpp(ours, theirs, difference):
    assert ours.shape == theirs.shape
    assert_close(ours[: difference.rows], difference.correction(theirs)[: difference.rows], difference.tolerance)


def check_same_bits(task, path, result, *flags):
    for again in task.rearranged(path, *flags):
        np.testing.assert_array_equal(again, result, "the batch or the thread count changed the bits")


def assert_mostly_close(result, exact):
    # The median, since a rounded cache may send a token to another expert.
    assert np.median(np.abs(result - exact)) < 5e-3 * exact.std()


def check_default_precision(task, path, exact):
    result = task.inferrel(path, "-t", 1)
    check_same_bits(task, path, result)
    assert_mostly_close(result, exact)
    if isinstance(task, Logits) and not task.source:
        halves = task.inferrel(path, "-t", 1, "--device", "cpu,cpu")
        np.testing.assert_array_equal(halves, result, "splitting the model changed the bits")


def check_among_other_sequences(path, device="cpu"):
    result = subprocess.run([PROBES / "batch_probe", path, device], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


def check_conversion(task, variant, folder, exact):
    converted = folder.with_name("converted.gguf")
    inferrel("convert", folder, "-o", converted)
    result = task.inferrel(converted, *EXACT, "-t", 1)
    assert_close(result, exact)
    task.check_more(converted, result)
    if variant.llama_cpp.rows != 0:
        assert_near_llama_cpp(exact, task.llama_cpp(converted), variant.llama_cpp)


def task_of(name, variant):
    return variant.task or next(BY_CAPABILITY[each] for each in CAPABILITIES[name] if each in BY_CAPABILITY)()


def assert_matches_oracle(exact, variant, built):
    if built.gguf:
        assert_near_llama_cpp(exact, built.expected, variant.llama_cpp)
    else:
        assert_close(exact, built.expected)


def check_variant(name, variant, scratch):
    task = task_of(name, variant)
    built = variant.build(name, task, scratch)
    path = built.gguf or built.folder
    assert report("inspect", path)["architecture"] == name

    exact = task.inferrel(path, *EXACT, "-t", 1)
    assert_matches_oracle(exact, variant, built)
    task.check_more(path, exact)
    check_same_bits(task, path, exact, *EXACT)
    check_default_precision(task, path, exact)
    if "generate" in CAPABILITIES[name] and isinstance(task, Logits):
        check_among_other_sequences(path)
    if built.gguf and built.folder:
        assert_close(task.inferrel(built.folder, *EXACT, "-t", 1), exact)
    if built.folder:
        check_conversion(task, variant, built.folder, exact)


@pytest.mark.parametrize("name", sorted(CASES | set(CAPABILITIES)))
def test_parity(name, subtests, tmp_path_factory, pytestconfig):
    assert name in CAPABILITIES, f"there is a case for {name}, but no such architecture"
    assert name in CASES, f"{name} has no test; write cases/{name}.py as harness.py describes"
    case = importlib.import_module(f"architectures.cases.{name}")
    assert case.VARIANTS
    wanted = pytestconfig.getoption("variant")
    for label, variant in case.VARIANTS.items():
        if wanted in label:
            with subtests.test(label):
                check_variant(name, variant, tmp_path_factory.mktemp(f"{name}-{label}-"))
    for label, check in vars(case).items():
        if label.startswith("check_") and wanted in label:
            with subtests.test(label):
                check(tmp_path_factory.mktemp(f"{name}-{label}-"))


@needs_gpu
@pytest.mark.parametrize("name", sorted(CASES))
def test_parity_on_a_gpu(name, subtests, tmp_path_factory):
    variants = importlib.import_module(f"architectures.cases.{name}").VARIANTS
    for index, (label, variant) in enumerate(variants.items()):
        with subtests.test(label):
            task = task_of(name, variant)
            built = variant.build(name, task, tmp_path_factory.mktemp(f"{name}-{label}-"))
            path = built.gguf or built.folder
            exact = task.inferrel(path, *EXACT, "--device", GPU)
            assert_matches_oracle(exact, variant, built)
            assert_mostly_close(task.inferrel(path, "--device", GPU), exact)
            # Each start on a GPU takes about a second.
            if index == 0 and "generate" in CAPABILITIES[name] and isinstance(task, Logits):
                check_among_other_sequences(path, GPU)
