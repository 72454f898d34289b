"""`embed`, `rerank` and the index, against the commands."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from index.samples import INDEX, TEXTS, contents, sound, text_embedder, write_files
from support import music
from support.program import array, inferrel, json_lines


@pytest.fixture(scope="module")
def model(package, embedder_path):
    return package.Model(embedder_path)


def test_texts_and_files_have_the_bits_of_the_command(model, embedder_path, tmp_path):
    texts = [f"Text {number}\0 東京" for number in range(5000)]
    expected = array("embed", embedder_path, stdin="\n".join(texts))
    vectors = model.embed(texts)
    assert vectors.dtype == np.float32 and np.array_equal(vectors, expected)
    assert np.array_equal(model.embed(np.array(texts[:3])), expected[:3])
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(model.embed, texts[:200])), expected[:200])
    assert model.embed([]).shape == (0, model.width)

    file = write_files(tmp_path, {"a.txt": "\ufeffOwls\r\n"}) / "a.txt"
    raw = array("embed", embedder_path, file, "-p", "x", "--no-normalize")
    assert np.array_equal(model.embed([file, "x"], normalize=False), raw)


def test_a_long_text_is_cut_only_on_request(package, model):
    with pytest.raises(package.Error, match="input 2 has 200 tokens"):
        model.embed(["x", "y" * 200])
    assert np.array_equal(model.embed("y" * 200, truncate=True), model.embed("y" * model.context_length))


def test_what_is_no_input_is_refused(package, model, tmp_path):
    for given, kind, words in [
        ([b"x"], TypeError, "is a bytes"),
        ([None], TypeError, "is a NoneType"),
        ("\ud800", UnicodeEncodeError, "surrogates"),
        (np.zeros(9), ValueError, "needs its sample_rate"),
        (np.zeros((9, 2)), ValueError, "one channel"),
        (np.zeros(9, np.int16), ValueError, "int16"),
        (tmp_path / "absent.txt", package.Error, "absent.txt"),
    ]:
        with pytest.raises(kind, match=words):
            model.embed(given)
    with pytest.raises(package.Error, match="cannot embed audio"):
        model.embed(np.zeros(9), sample_rate=8000)


def test_recordings_arrays_and_texts_mix(package, tmp_path):
    folder = music.tiny_folder("clap", tmp_path / "clap")
    model = package.Model(folder)
    sounds = [sound(0, 12, 32000), sound(3, 1, 32000)]
    files = [tmp_path / "long.wav", tmp_path / "short.wav"]
    for file, samples in zip(files, sounds):
        soundfile.write(file, samples, 32000, "FLOAT")
    expected = array("embed", folder, *files, "-p", "piano")
    assert model.sample_rate == 48000 and np.array_equal(model.embed([*files, "piano"]), expected)
    assert np.array_equal(model.embed([sounds[0], "piano", files[1]], sample_rate=32000), expected[[0, 2, 1]])
    with pytest.raises(package.Error, match="input 2: "):
        model.embed([sounds[1], np.full(48000, np.nan)], sample_rate=48000)
    with pytest.raises(package.Error, match="sample_rate of 1;"):
        model.embed(sounds[1], sample_rate=1)


def test_rerank_gives_the_scores_of_the_command(package):
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "boiling point of water"
    documents = ["Owls hunt at night.", "Water boils at 100 C.", "Ice melts."]
    expected = json_lines("rerank", name, "--query", query, "--top-n", 2, "-p", *documents)
    assert [score._asdict() for score in package.Model(name).rerank(query, documents, top_n=2)] == expected


def test_the_index_is_that_of_the_commands(package, model, embedder_path, tmp_path):
    ours, theirs = (write_files(tmp_path / name, TEXTS | {"bad.txt": b"\xff"}) for name in ["ours", "theirs"])
    with pytest.raises(package.Error, match="no index"):
        package.Index(ours)
    report = package.Index(ours, model, create=True).update(ours)
    assert report.embedded == json.loads(inferrel("index", embedder_path, theirs))["embedded"] == 3
    assert len(report.skipped) == 1 and "bad.txt" in report.skipped[0]
    assert contents(ours / INDEX) == contents(theirs / INDEX)

    index = package.Index(theirs)
    hits = [tuple(hit.values()) for hit in json_lines("search", theirs, "ZZZ 99", "--top-n", 2)]
    assert index.search("ZZZ 99", 2) == [(name, pytest.approx(score), *lines) for name, score, *lines in hits]
    assert index.search(theirs / "owls.txt")[0].name == str(theirs / "owls.txt")
    with pytest.raises(package.Error, match="another model"):
        package.Index(theirs, package.Model(text_embedder(tmp_path / "other.gguf", seed=2))).search("owl")
    with pytest.raises(package.Error, match="follows a folder"):
        index.add(["x"], model.embed(["x"]))


def test_an_index_takes_vectors_from_elsewhere(package, model, tmp_path):
    index = package.Index(tmp_path / "plain.sqlite", create=True)
    index.add(["x", "y", "z"], np.eye(3))
    index.remove(["x"])
    assert [hit[:2] for hit in index.search(np.array([2.0, 2, 1]))] == [
        ("y", pytest.approx(2 / 3)),
        ("z", pytest.approx(1 / 3)),
    ]
    with pytest.raises(package.Error, match="3 values for each"):
        index.add(["w"], np.ones((1, 4)))
    with pytest.raises(package.Error, match="names no model"):
        index.search("words")

    package.Index(tmp_path / "named.sqlite", model, create=True).add(["a", "b"], model.embed(["owls", "999"]))
    assert package.Index(tmp_path / "named.sqlite").search("999")[0][:2] == ("b", pytest.approx(1, abs=1e-4))
