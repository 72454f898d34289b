import os

import pytest
from cli.tiny_models import random_gguf
from support.mock_hub import MockHub


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return random_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf", {"context_length": 1024})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty repository, whose downloads go to `tmp_path / "hub"`."""
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    mock = MockHub({})
    monkeypatch.setenv("HF_ENDPOINT", mock.api.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    yield mock
    mock.stop()
