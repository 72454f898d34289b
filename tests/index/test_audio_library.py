"""`embed`, `index`, `search` and `tag` on recordings, with a tiny random CLAP and MERT."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from index.samples import INDEX, contents, sound, text_embedder, write_files
from support import music
from support.program import array, attempt, inferrel, json_lines, refusal

# The textures of each song's 10-second windows.
SONGS = {"one.wav": [0, 1], "two.wav": [2, 3, 4], "three.wav": [1]}


@pytest.fixture(scope="module")
def clap(tmp_path_factory):
    return music.tiny_folder("clap", tmp_path_factory.mktemp("clap"))


@pytest.fixture(scope="module")
def mert(tmp_path_factory):
    return music.tiny_folder("mert", tmp_path_factory.mktemp("mert"))


def saved(path, samples, rate=48000, channels=1):
    gains = [1] if channels == 1 else [0.7, 1.3]
    soundfile.write(path, np.outer(samples, gains), rate)
    return path


@pytest.fixture(scope="module")
def library(tmp_path_factory, clap):
    folder = tmp_path_factory.mktemp("library")
    for name, kinds in SONGS.items():
        saved(folder / name, np.concatenate([sound(kind, 10) for kind in kinds]))
    inferrel("index", clap, folder)
    return folder


def ranking(hits):
    return [(Path(hit["file"]).stem, hit["start"], hit["end"]) for hit in hits]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_the_same_sound_in_any_form_gives_the_same_result(library, clap, tmp_path):
    forms = tmp_path / "forms"
    forms.mkdir()
    for rate in [22050, 44100, 48000]:
        samples = sound(3, 10, rate)
        for channels in [1, 2]:
            for kind in ["wav", "flac", "mp3"]:
                saved(forms / f"{rate}-{channels}.{kind}", samples, rate, channels)
    files = sorted(forms.iterdir())
    for file in files:
        assert ranking(json_lines("search", library, "--like", file, "--top-n", 1)) == [("two", 10, 20)], file

    # And as the files searched: all of them come before any other sound.
    for kind in [0, 1, 2, 4]:
        saved(forms / f"other-{kind}.wav", sound(kind, 10))
    inferrel("index", clap, forms)
    hits = json_lines("search", forms, "--like", saved(tmp_path / "query.wav", sound(3, 10)), "--top-n", len(files))
    assert sorted(Path(hit["file"]) for hit in hits) == files


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_m4a_too(library, tmp_path):
    source = saved(tmp_path / "in.wav", sound(3, 9.9))
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, tmp_path / "out.m4a"], check=True)
    assert ranking(json_lines("search", library, "--like", tmp_path / "out.m4a"))[0] == ("two", 10, 20)


def test_words_find_each_songs_best_window(library, clap):
    (query,) = array("embed", clap, "--text", "slow piano")
    expected = []
    for line in json_lines("embed", clap, *(library / name for name in SONGS), "--windows"):
        scores = unit(np.array(line["embedding"])) @ query
        start, end = line["times"][scores.argmax()]
        expected.append((scores.max(), {"file": line["file"], "start": start, "end": end}))
    expected.sort(key=lambda pair: -pair[0])
    hits = json_lines("search", library, "slow", "piano")
    assert hits == [{**hit, "score": pytest.approx(score, abs=2e-4)} for score, hit in expected]


def test_tag_gives_cosines_and_their_softmax(library, clap):
    song, *labels = array("embed", clap, library / "two.wav", "--text", "jazz", "rain")
    scores = np.array(labels) @ song
    weights = np.exp(music.tiny_model("clap").model.logit_scale_a.exp().item() * scores)
    expected = {
        label: (pytest.approx(score, abs=2e-4), pytest.approx(share, abs=2e-3))
        for label, score, share in zip(["jazz", "rain"], scores, weights / weights.sum())
    }
    for source in [[clap, library / "two.wav"], ["--index", library]]:
        line = json_lines("tag", *source, "--label", "jazz", "--label", "rain")[-1]
        assert {tag["label"]: (tag["score"], tag["probability"]) for tag in line["labels"]} == expected


def test_odd_recordings_are_indexed_or_named(clap, tmp_path):
    whole = saved(tmp_path / "whole.flac", sound(0, 4)).read_bytes()
    saved(tmp_path / "silent.wav", np.zeros(48000))
    saved(tmp_path / "click.wav", [0.5])
    saved(tmp_path / "no samples.wav", [])
    write_files(
        tmp_path, {"cut.flac": whole[: len(whole) // 2], "empty.mp3": b"", "page.mp3": "<html>Not found</html>"}
    )
    result = attempt("index", clap, tmp_path)
    assert (json.loads(result.stdout)["embedded"], json.loads(result.stdout)["skipped"]) == (4, 3)
    for reason in ["no samples.wav holds no samples", "empty.mp3 is empty", "page.mp3 as audio"]:
        assert reason in result.stderr
    hits = {Path(hit["file"]).name: hit for hit in json_lines("search", tmp_path, "--like", tmp_path / "silent.wav")}
    assert hits["silent.wav"]["score"] == pytest.approx(1)
    assert hits["cut.flac"]["end"] == pytest.approx(2, abs=0.2) and hits["whole.flac"]["end"] == 4


def test_new_tags_are_no_new_sound(mert, tmp_path):
    song = saved(tmp_path / "song.mp3", sound(1, 1))
    inferrel("index", mert, tmp_path)
    before = contents(tmp_path / INDEX)
    song.write_bytes(b"ID3\3\0\0\0\0\0\x20" + bytes(32) + song.read_bytes())
    assert json.loads(inferrel("index", mert, tmp_path))["reused"] == 1
    assert contents(tmp_path / INDEX) == before


def test_an_index_keeps_its_layer_and_refuses_other_models(mert, clap, library, tmp_path):
    song = saved(tmp_path / "song.wav", sound(1, 1))
    saved(tmp_path / "short.wav", sound(1, 0.001))
    assert "short.wav: 24 samples are too few" in attempt("index", mert, tmp_path, "--layer", 1).stderr
    assert json_lines("search", tmp_path, "--like", song)[0]["score"] == pytest.approx(1)
    assert "lacks the capability embed_text" in refusal("search", tmp_path, "piano")
    others = [(mert, tmp_path), (clap, tmp_path), (mert, library), (text_embedder(tmp_path / "m.gguf"), library)]
    for model, folder in others:
        result = attempt("index", model, folder)
        assert result.returncode == 1 and "made with another model" in result.stderr


def test_embed_says_which_rows_are_whose(mert, tmp_path):
    files = [saved(tmp_path / f"{seconds}.wav", sound(1, seconds)) for seconds in [0.5, 0.25, 0.5]]
    frames = json_lines("embed", mert, *files, "--frames")
    rows = json_lines("embed", mert, *files, "--frames", "-o", tmp_path / "out.npy")
    for line, place in zip(frames, rows):
        found = np.load(tmp_path / "out.npy")[place["first_row"] :][: place["rows"]]
        np.testing.assert_array_equal(found, np.float32(line["embedding"]))
        assert place["times"] == line["times"] and len(line["times"]) == len(found)
    assert [line["times"][-1][1] for line in frames] == [0.5, 0.25, 0.5]
    np.testing.assert_allclose(array("embed", mert, *files, "--normalize"), unit(array("embed", mert, *files)), 1e-5)
    assert "give audio files" in refusal("embed", mert)
    assert "need a music model" in refusal("embed", text_embedder(tmp_path / "m.gguf"), "-p", "x", "--windows")
