"""Writes small model files, and reads them back through the dump_checkpoint probe."""

import json
import os
import struct
import subprocess
import zlib
from dataclasses import dataclass
from pathlib import Path

import gguf

PROBES = Path(os.environ.get("INFERREL_BUILD", Path(__file__).parents[2] / "build")) / "tests"


@dataclass
class Dump:
    path: Path
    keys: dict
    tensors: dict
    progress: list


def run_probe(model, *flags, **options):
    command = [PROBES / "dump_checkpoint", model, *flags]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60, **options)


def dump(model, *flags, **options):
    result = run_probe(model, *flags, **options)
    assert result.returncode == 0, result.stderr
    lines = [line.split("\t") for line in result.stdout.splitlines()]
    keys = {line[1]: line[2] for line in lines if line[0] == "key"}
    tensors = {line[1]: (line[2], json.loads(line[3]), int(line[4])) for line in lines if line[0] == "tensor"}
    progress = [(line[1], int(line[2]), int(line[3])) for line in lines if line[0] == "progress"]
    return Dump(Path(lines[0][1]), keys, tensors, progress)


def refusal(model, *flags, **options):
    """The one line with which the model is refused."""
    result = run_probe(model, *flags, **options)
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def described(type_name, values):
    """An array as `dump` describes a tensor."""
    return type_name, list(values.shape), zlib.crc32(values.tobytes())


def write_gguf(path, tensors, prepare=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if prepare:
        prepare(writer)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def safetensors_bytes(header, data=b""):
    """A safetensors file with any header, valid or not."""
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return struct.pack("<Q", len(text)) + text + data
