"""Models held in memory, to be edited and then written as a Hugging Face folder or a GGUF file."""

import json
import re
from dataclasses import dataclass, field

import gguf
import numpy as np
from safetensors.numpy import load_file, save_file
from support import byte_tokenizer


@dataclass
class Folder:
    config: dict
    tensors: dict
    files: dict = field(default_factory=byte_tokenizer.folder_files)  # by path: text, or a value to write as JSON

    @classmethod
    def read(cls, path):
        return cls(json.loads((path / "config.json").read_text()), load_file(path / "model.safetensors"))

    def write(self, path):
        for name, content in {"config.json": self.config, **self.files}.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        tensors = {name: np.array(values, order="C") for name, values in self.tensors.items()}
        save_file(tensors, path / "model.safetensors", {"format": "pt"})
        return path

    def rename(self, patterns):
        """Applies each regular expression to every tensor's name, in turn."""
        for pattern, replacement in patterns.items():
            self.tensors = {re.sub(pattern, replacement, name): values for name, values in self.tensors.items()}


def write_gguf(path, architecture, keys, tensors, **options):
    """The architecture's name goes before each key, except those of the general, tokenizer and inferrel groups."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in keys.items():
        name = key if key.startswith(("general.", "tokenizer.", "inferrel.")) else f"{architecture}.{key}"
        # llama.cpp insists on unsigned counts.
        unsigned = type(value) is int and value >= 0
        writer.add_key_value(name, value, gguf.GGUFValueType.UINT32 if unsigned else gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        # A quantized tensor is a pair of its blocks and their type.
        data, kind = values if isinstance(values, tuple) else (values, None)
        writer.add_tensor(name, np.ascontiguousarray(data), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def without_our_keys(path):
    """A copy of a GGUF file with only the keys that llama.cpp's converter also writes."""
    reader = gguf.GGUFReader(path)
    keys = {
        name: each.contents() for name, each in reader.fields.items() if not name.startswith(("GGUF.", "inferrel."))
    }
    architecture = keys.pop("general.architecture")
    keys = {name.removeprefix(f"{architecture}."): value for name, value in keys.items()}
    return write_gguf(
        path.with_name("standard.gguf"), architecture, keys, {each.name: each.data for each in reader.tensors}
    )
