import importlib
import os
import sys

import pytest
from index.samples import text_embedder
from server.models import chat_gguf
from support.installing import install
from support.program import PROGRAM


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A folder that holds the package just as its wheel does."""
    if not any(PROGRAM.parent.glob("python/_core.*")):
        pytest.skip("the build was configured without -DINFERREL_PYTHON=ON")
    return install(tmp_path_factory.mktemp("site") / "inferrel", "runtime", "python").parent


@pytest.fixture(scope="session")
def environment(site):
    """For other processes that import it."""
    return os.environ | {"PYTHONPATH": str(site)}


@pytest.fixture(scope="session")
def package(site):
    sys.path.insert(0, str(site))
    return importlib.import_module("inferrel")


@pytest.fixture(scope="session")
def chat_path(tmp_path_factory):
    return chat_gguf(tmp_path_factory.mktemp("chat") / "tiny.gguf")


@pytest.fixture(scope="session")
def embedder_path(tmp_path_factory):
    return text_embedder(tmp_path_factory.mktemp("embedder") / "tiny.gguf")
