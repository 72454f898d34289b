import pytest
from server.models import chat_gguf, saved_folder
from support.byte_tokenizer import BOS, EOS
from support.serving import Served


@pytest.fixture(scope="session")
def chat_model(tmp_path_factory):
    return chat_gguf(tmp_path_factory.mktemp("chat") / "tiny.gguf")


@pytest.fixture(scope="session")
def served(chat_model):
    with Served(chat_model, "--metrics") as server:
        yield server


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """A folder of an embedding model and a reranker, and the reference for each by name."""

    def framed(folder):
        folder.files["tokenizer.json"]["post_processor"] = {
            "type": "BertProcessing",
            "cls": ["<s>", BOS],
            "sep": ["</s>", EOS],
        }

    path = tmp_path_factory.mktemp("encoders")
    return path, {
        "embedder": saved_folder(path / "embedder", "BertModel", {"max_position_embeddings": 2048}, framed),
        "ranker": saved_folder(path / "ranker", "BertForSequenceClassification", {"num_labels": 1}, framed),
    }
