"""Runs the inferrel program as a user would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

PROGRAM = Path(os.environ.get("INFERREL_BUILD", Path(__file__).parents[2] / "build")).resolve() / "inferrel"


def attempt(*arguments, stdin="", **options):
    """The finished process. Its output must be valid UTF-8, and line endings are left as they are."""
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    result = subprocess.run([PROGRAM, *map(str, arguments)], input=data, capture_output=True, timeout=300, **options)
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    return result


def inferrel(*arguments, **options):
    """The standard output of a command that must succeed."""
    result = attempt(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, **options):
    """The one line with which a command must fail."""
    result = attempt(*arguments, **options)
    assert result.returncode in (1, 2), result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def report(*arguments):
    return json.loads(inferrel(*arguments, "--json"))


def json_lines(*arguments, **options):
    return [json.loads(line) for line in inferrel(*arguments, **options).splitlines()]


def array(*arguments, **options):
    """What a command writes to the NumPy file named by -o."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "out.npy"
        inferrel(*arguments, "-o", path, **options)
        return np.load(path)


def id_list(tokens):
    return ",".join(map(str, tokens))


def logits(model, tokens, *flags):
    return array("logits", model, "--tokens", id_list(tokens), *flags)


GPU = next((device["name"] for device in report("devices") if device["name"].startswith("cuda")), None)
needs_gpu = pytest.mark.skipif(GPU is None, reason="there is no GPU here")
