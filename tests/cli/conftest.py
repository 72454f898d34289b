import pytest
from cli.tiny_models import random_folder, random_gguf


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return random_folder().write(tmp_path_factory.mktemp("folder"))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return random_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf")
