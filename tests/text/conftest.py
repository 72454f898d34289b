import json

import pytest
from support import byte_tokenizer
from support.replies import Probe

MARKUP = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
CONTROL = ["[TOOL_CALLS]", "[ARGS]", "<|tool_call_start|>", "<|tool_call_end|>", '<|"|>', "<|channel|>", "<|message|>"]
WORDS = ['":', '",', '"}', '{"', "},", "true", "null", "12", "ab", "abc", "é", "語", "\n\n", "</", ">\n", "<|"]


@pytest.fixture(scope="session")
def probe():
    started = Probe()
    yield started
    started.close()


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """A tokenizer with tokens for markup, and some that span several characters."""
    files = byte_tokenizer.folder_files()
    description = files["tokenizer.json"]
    vocabulary = description["model"]["vocab"]
    for word in WORDS:
        vocabulary["".join(byte_tokenizer.byte_letters()[byte] for byte in word.encode())] = len(vocabulary)
    for index, text in enumerate(MARKUP + CONTROL):
        entry = {"id": len(vocabulary) + index, "content": text, "special": text in CONTROL}
        description["added_tokens"].append(description["added_tokens"][0] | entry)
    path = tmp_path_factory.mktemp("tokenizer")
    for name, content in files.items():
        (path / name).write_text(json.dumps(content), encoding="utf-8")
    return path
