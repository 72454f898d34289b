"""Embeddings and reranking."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile
import torch
from architectures.cases.mert import FRONTEND
from architectures.publishing import with_files
from server.models import saved_folder
from support.byte_tokenizer import BOS, EOS, encode
from support.program import array
from support.serving import Served

TEXTS = ["Crème brûlée", "東京の天気", "x"]


@pytest.fixture(scope="module")
def server(encoders):
    with Served("--models-dir", encoders[0], "--precision", "f32") as running:
        yield running


@pytest.fixture(scope="module")
def reference(encoders):
    def vector(text):
        return encoders[1]["embedder"](torch.tensor([[BOS, *encode(text), EOS]])).last_hidden_state[0].mean(0).numpy()

    return vector


def unit(vector):
    return vector / np.linalg.norm(vector)


def embed(server, input, model="embedder", **options):
    # The client's schema does not know the base64 that the client asks for.
    lenient = server.openai.copy(_extra_kwargs={"_strict_response_validation": False})
    data = lenient.embeddings.create(model=model, input=input, **options).data
    assert [each.index for each in data] == list(range(len(data)))
    return np.array([each.embedding for each in data], np.float32)


def test_embeddings_match_the_reference_alone_and_in_a_batch(server, reference):
    alone = np.concatenate([embed(server, text) for text in TEXTS])
    np.testing.assert_allclose(alone, [unit(reference(text)) for text in TEXTS], atol=1e-5)
    batch = [*(f"filler {number} " * number for number in range(61)), *TEXTS]
    assert np.array_equal(embed(server, batch)[-3:], alone)
    assert np.array_equal(embed(server, TEXTS, encoding_format="float"), alone)
    assert np.array_equal(embed(server, [BOS, *encode("x"), EOS]), alone[2:])
    np.testing.assert_allclose(embed(server, "x", dimensions=8)[0], unit(alone[2, :8]), atol=1e-6)
    assert server.json("/v1/embeddings", {"model": "embedder", "input": ["x", "ab"]})["usage"]["prompt_tokens"] == 7


def test_clients_that_share_batches_get_their_own_vectors(server):
    requests = [[f"{client} " * count for count in range(1, 2 + client % 9)] for client in range(48)]
    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(lambda texts: embed(server, texts), requests))
    assert np.array_equal(np.concatenate(together), embed(server, sum(requests, [])))


def test_other_dialects_give_the_same_vectors(server, reference):
    expected = embed(server, TEXTS)
    assert np.array_equal(np.float32(server.ollama.embed("embedder", TEXTS).embeddings), expected)
    listed = server.json("/embedding", {"model": "embedder", "content": TEXTS})
    assert np.array_equal(np.float32([each["embedding"][0] for each in listed]), expected)
    np.testing.assert_allclose(server.ollama.embeddings("embedder", "x").embedding, reference("x"), atol=1e-4)


def test_long_input_is_whole_refused_or_cut_as_asked(server, reference):
    np.testing.assert_allclose(embed(server, "abcde" * 300)[0], unit(reference("abcde" * 300)), atol=1e-5)
    text = "abcde" * 500
    with pytest.raises(openai.BadRequestError, match=r"input\[1\] has 2502 tokens.*2048"):
        embed(server, ["x", text])
    assert np.array_equal(np.float32(server.ollama.embed("embedder", text).embeddings), embed(server, text[:2046]))
    assert "2502" in server.refusal("/api/embed", {"model": "embedder", "input": text, "truncate": False})


def test_empty_input(server):
    assert "input is missing or empty" in server.refusal("/v1/embeddings", {"model": "embedder", "input": []})
    assert np.array_equal(embed(server, ["a", "", "b"])[[0, 2]], embed(server, ["a", "b"]))
    assert server.ollama.embed("embedder", []).embeddings == []


def test_a_vector_for_each_token(encoders):
    with Served(encoders[0] / "embedder", "--embeddings", "--pooling", "none") as unpooled:
        assert np.shape(unpooled.json("/embedding", {"content": "abc"})[0]["embedding"]) == (5, 64)
        assert "--pooling" in unpooled.refusal("/v1/embeddings", {"input": "abc"})


def test_rerank_matches_the_reference(server, encoders):
    query, documents = "boiling point of water", ["Owls hunt at night.", "Water boils at 100 C.", "x"]

    def score(document):
        first, second = [BOS, *encode(query), EOS], [*encode(document), EOS]
        types = torch.tensor([[0] * len(first) + [1] * len(second)])
        return encoders[1]["ranker"](torch.tensor([first + second]), token_type_ids=types).logits.sigmoid().item()

    expected = sorted(((score(document), index) for index, document in enumerate(documents)), reverse=True)
    body = {"model": "ranker", "query": query}
    results = server.json("/v1/rerank", {**body, "documents": documents, "top_n": 2})["results"]
    np.testing.assert_allclose([(each["relevance_score"], each["index"]) for each in results], expected[:2], atol=1e-5)
    bare = server.json("/rerank", {**body, "texts": documents})
    np.testing.assert_allclose([(each["score"], each["index"]) for each in bare], expected, atol=1e-5)
    assert "documents[1] has" in server.refusal("/rerank", {**body, "documents": ["x", "x" * 300]})


def test_a_model_is_refused_for_what_it_cannot_do(server, served):
    assert "rerank" in server.refusal("/rerank", {"model": "embedder", "query": "a", "documents": ["b"]})
    assert "generate" in server.refusal("/v1/completions", {"model": "embedder", "prompt": "a"})
    assert "embed_text" in served.refusal("/v1/embeddings", {"input": "a"})
    assert "cannot embed audio" in server.refusal("/v1/embeddings", {"model": "embedder", "input": audio_item("")})


def audio_item(data):
    return {"content": [{"type": "input_audio", "input_audio": {"data": data}}]}


def test_audio(tmp_path):
    rate = with_files({"preprocessor_config.json": {"sampling_rate": 16000}})
    saved_folder(tmp_path / "model", "HubertModel", FRONTEND, rate)
    paths = [tmp_path / "a.wav", tmp_path / "b.flac"]
    for seed, path in enumerate(paths):
        soundfile.write(path, np.random.default_rng(seed).uniform(-0.5, 0.5, (4000, 2)), 22050)
    items = [audio_item(base64.encodebytes(path.read_bytes()).decode()) for path in paths]
    short = io.BytesIO()
    soundfile.write(short, np.zeros(3), 16000, format="WAV")
    with Served(tmp_path / "model") as hearing:
        expected = [unit(vector) for vector in array("embed", tmp_path / "model", *paths)]
        np.testing.assert_allclose(embed(hearing, items), expected, atol=1e-6)
        for data in [str(paths[0]), f"file://{paths[0]}", "AAAA", base64.b64encode(short.getvalue()).decode()]:
            message = hearing.refusal("/v1/embeddings", {"input": [items[0], audio_item(data)]})
            assert "input[1].content[0].input_audio.data" in message
        assert "embed_text" in hearing.refusal("/v1/embeddings", {"input": str(paths[0])})
