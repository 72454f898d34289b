"""Installs what has been built, so that nothing is compiled a second time."""

import subprocess
from pathlib import Path

from support.program import PROGRAM

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def call(*command, **options):
    """The standard output of a command that must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(prefix, *components):
    for component in components or [None]:
        call("cmake", "--install", PROGRAM.parent, "--prefix", prefix, *(["--component", component] * bool(component)))
    return prefix
