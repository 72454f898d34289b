"""The music models against PyTorch: at awkward lengths, with texts, quantized, and from each kind of file."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from architectures.tasks import EXACT, recorded
from support import music
from support.mock_hub import MockHub
from support.program import attempt, inferrel, json_lines, refusal

from architectures import clap_cpp

NAMES = list(music.TINY)
# The largest error allowed in any value.
LIMITS = {"clap": 3e-5, "mert": 2e-4, "clamp3": 8e-5, "mert2": 2e-4, "muq": 3e-4, "muq_mulan": 1e-4}
TEXTS = ["a", "Slow piano, with rain.", "é" * 150]
OFFLINE = {"env": {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: music.tiny_folder(name, tmp_path_factory.mktemp(name)) for name in NAMES}


def sound(samples, rate=24000):
    return music.oracles().synthetic_music(samples, rate, seed=samples)


def hear(path, recordings, *flags, rate=24000):
    with recorded(recordings, rate) as files:
        return json_lines("embed", path, *files, *flags, **OFFLINE)


def read(path, texts, *flags):
    return json_lines("embed", path, "--no-normalize", *flags, stdin="\n".join(texts), **OFFLINE)


def refusal_of(path, samples, *flags, rate=24000):
    with recorded([samples], rate) as files:
        result = attempt("embed", path, *files, *flags, **OFFLINE)
    assert result.returncode == 1 and not result.stdout
    return result.stderr.splitlines()[-1]


def assert_within(lines, expected, limit):
    assert len(lines) == len(expected)
    for line, values in zip(lines, expected):
        np.testing.assert_allclose(np.array(line["embedding"], np.float32), values.numpy(), 0, limit, strict=True)


def least_cosine(lines, expected):
    pairs = [(torch.tensor(line["embedding"]), values) for line, values in zip(lines, expected)]
    return min(torch.cosine_similarity(ours, theirs, dim=-1).min() for ours, theirs in pairs)


def states(name, model, samples):
    return [
        each[0] for each in model.states((music.oracles().standardized(samples) if name == "mert" else samples)[None])
    ]


def clap_windows(model, samples):
    """Each window's vector, and the share of the recording that is new in it."""
    parts = list(samples.split(480000))
    shares = torch.tensor([len(part) / len(samples) for part in parts])
    parts[-1] = samples[-480000:]
    levels = model.extractor([part.numpy() for part in parts], sampling_rate=48000, return_tensors="pt")
    return model.hear(levels.input_features), shares


def clamp3_features(model, samples):
    parts = music.oracles().standardized(samples).split(5 * model.rate)
    whole = [part for part in parts if len(part) == 5 * model.rate]
    batches = [torch.stack(whole)] if whole else []
    return torch.cat(
        [model(batch) for batch in batches + [part[None] for part in parts[len(whole) :] if len(part) >= model.rate]]
    )


def mulan_clips(model, samples):
    parts = list(samples.split(240000))
    parts[-1] = torch.cat([parts[-1], samples[: 240000 - len(parts[-1])]])
    return torch.cat([model(part[None]) for part in parts])


def song(name, model, samples):
    if name == "clap":
        vectors, shares = clap_windows(model, samples)
        return torch.nn.functional.normalize(shares @ vectors, dim=0)
    if name == "clamp3":
        return model.song(clamp3_features(model, samples))
    return (mulan_clips(model, samples) if name == "muq_mulan" else states(name, model, samples)[-1]).mean(0)


def texts(model, all_texts=TEXTS):
    return [model.text(music.token_ids(text)) for text in all_texts]


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("clap", [1, 100001, 479999, 480001, 1100000]),
        ("mert", [400, 50001]),
        ("clamp3", [24000, 120000 + 23999, 120000 + 24000]),
        ("mert2", [1025, 50001]),
        ("muq", [1025, 50001]),
        ("muq_mulan", [513, 119999, 120001, 240000, 240001, 400000]),
    ],
)
def test_songs(name, lengths, folders):
    model = music.tiny_model(name)
    recordings = [sound(length, model.rate) for length in lengths]
    expected = [song(name, model, samples) for samples in recordings]
    assert_within(
        hear(folders[name], recordings, *EXACT, rate=model.rate), expected, 2e-5 if name == "mert" else LIMITS[name]
    )
    assert least_cosine(hear(folders[name], recordings, rate=model.rate), expected) > 0.9999
    assert least_cosine(hear(folders[name], recordings, "-q", "Q8_0", rate=model.rate), expected) > 0.999
    assert "too few" in refusal_of(folders[name], recordings[0][:-1], rate=model.rate) or lengths[0] == 1


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("mert", [400, 719, 720, 30000]),
        ("mert2", [1025, 1919, 1920, 7 * 240, 30 * 240, 70001]),
        ("muq", [1025, 1200, 7 * 240, 30 * 240, 70001]),
    ],
)
def test_frames_of_every_layer(name, lengths, folders):
    model = music.tiny_model(name)
    recordings = [sound(length) for length in lengths]
    expected = [states(name, model, samples) for samples in recordings]
    for layer in range(3):
        lines = hear(folders[name], recordings, "--frames", "--layer", layer, *EXACT)
        assert_within(lines, [each[layer] for each in expected], LIMITS[name])
    assert least_cosine(hear(folders[name], recordings, "--frames"), [each[-1] for each in expected]) > 0.9999
    assert "from 0 to" in refusal_of(folders[name], recordings[0], "--layer", 3)


def test_a_long_recording_is_heard_in_equal_passes(folders):
    model, samples = music.tiny_model("mert2"), sound(44 * 24000)
    frames = torch.cat([states("mert2", model, half)[-1] for half in samples.chunk(2)])
    flags = ("--pass-seconds", 30, *EXACT)
    assert_within(hear(folders["mert2"], [samples], *flags), [frames.mean(0)], 2e-4)
    windows = hear(folders["mert2"], [samples], "--windows", *flags)
    assert_within(windows, [frames.unflatten(0, (4, -1)).mean(1)], 2e-4)
    assert windows[0]["times"] == [[0, 11], [11, 22], [22, 33], [33, 44]]
    assert "a pass of" in refusal_of(folders["mert2"], samples, "--pass-seconds", 0.1)


def test_windows_and_their_times(folders):
    samples = sound(23 * 48000, 48000)
    lines = hear(folders["clap"], [samples], "--windows", *EXACT, rate=48000)
    assert_within(lines, [clap_windows(music.tiny_model("clap"), samples)[0]], LIMITS["clap"])
    assert lines[0]["times"] == [[0, 10], [10, 20], [13, 23]]

    model, samples = music.tiny_model("clamp3"), sound(12 * 24000)
    lines = hear(folders["clamp3"], [samples], "--windows", *EXACT)
    assert_within(lines, [torch.stack([model.song(pair) for pair in clamp3_features(model, samples).split(2)])], 8e-5)
    assert lines[0]["times"] == [[0, 10], [10, 12]]

    lines = hear(folders["muq_mulan"], [sound(12 * 24000), sound(16 * 24000)], "--windows")
    assert [line["times"] for line in lines] == [[[0, 10]], [[0, 10], [10, 16]]]
    assert "no frames" in refusal_of(folders["muq_mulan"], samples, "--frames")


def test_clamp3_reads_in_chunks_of_128(tmp_path):
    model = music.new_model("clamp3")
    model.rate = model.mert.rate = 1000  # so that ten minutes are few samples
    folder = music.tiny_folder("clamp3", tmp_path, model)
    recordings = [sound(pieces * 5000, 1000) for pieces in (126, 127)]
    assert_within(
        hear(folder, recordings, *EXACT, rate=1000), [song("clamp3", model, each) for each in recordings], 8e-5
    )
    long_texts = [("many words " * 60)[:length] for length in (126, 127, 254, 600)]
    assert_within(read(folder, long_texts, *EXACT), texts(model, long_texts), 8e-5)


@pytest.mark.parametrize("name", NAMES)
def test_silence_is_heard_and_nonsense_is_not(name, folders):
    rate = music.tiny_model(name).rate
    assert np.isfinite(hear(folders[name], [np.zeros(rate)], rate=rate)[0]["embedding"]).all()
    assert "finite" in refusal_of(folders[name], np.full(rate, np.inf), rate=rate)


@pytest.mark.parametrize("name", music.WITH_TEXT)
def test_texts(name, folders, tmp_path):
    expected = texts(music.tiny_model(name))
    assert_within(read(folders[name], TEXTS, *EXACT), expected, LIMITS[name])
    inferrel("convert", folders[name], "-o", tmp_path / "model.gguf", **OFFLINE)
    assert_within(read(tmp_path / "model.gguf", TEXTS, *EXACT), expected, LIMITS[name])


@pytest.mark.parametrize("name", music.WITH_TEXT)
def test_only_texts_need_a_tokenizer(name, folders, tmp_path):
    folder = shutil.copytree(folders[name], tmp_path / "model", ignore=shutil.ignore_patterns("tokenizer.json"))
    assert hear(folder, [sound(48000)])
    assert "tokenizer.json" in attempt("embed", folder, "--text", "a", **OFFLINE).stderr


@pytest.mark.parametrize(("name", "companion"), [("clamp3", "MERT-v1-95M"), ("muq_mulan", "MuQ-large-msd-iter")])
def test_a_companion_may_stand_beside_the_folder(name, companion, folders, tmp_path):
    folder = shutil.copytree(folders[name], tmp_path / "model")
    (folder / companion).rename(tmp_path / "elsewhere")
    assert f"{companion}, which may be put in" in refusal_of(folder, sound(24000))
    (tmp_path / "elsewhere").rename(tmp_path / companion)
    assert hear(folder, [sound(24000)])[0]["embedding"] == hear(folders[name], [sound(24000)])[0]["embedding"]


def test_one_of_a_repositorys_checkpoints_is_chosen_by_name(folders, tmp_path):
    weights = (folders["clamp3"] / "weights_clamp3_saas.pth").read_bytes()
    hub = MockHub({"weights_clamp3_c2.pth": b"for scores", "weights_clamp3_saas.pth": weights})
    options = {"env": {"HOME": str(tmp_path), "HF_ENDPOINT": hub.api.url}}
    try:
        assert "weights_clamp3_c2.pth, weights_clamp3_saas.pth" in refusal("pull", "owner/model", **options)
        path = Path(inferrel("pull", "owner/model:saas", **options).rstrip("\n"))
    finally:
        hub.stop()
    shutil.copytree(folders["clamp3"] / "MERT-v1-95M", path.parent / "MERT-v1-95M")
    assert hear(path, [sound(24000)])[0]["embedding"] == hear(folders["clamp3"], [sound(24000)])[0]["embedding"]


@pytest.mark.parametrize("file_type", ["F32", "F16", "BF16", "Q8_0", "Q4_K_M"])
@pytest.mark.parametrize("name", NAMES)
def test_files_of_clap_cpp(name, file_type, tmp_path):
    # Q4_K needs rows of 256.
    sizes = {"width": 256, "layers": 1} if file_type == "Q4_K_M" and name != "clap" else {}
    model, path = music.new_model(name, **sizes), tmp_path / "model.gguf"
    assert file_type.removesuffix("_M") in clap_cpp.write_file(path, name, model, file_type)
    recordings = [sound(30001, model.rate)]
    expected = [song(name, model, recordings[0])]
    assert_within(hear(path, recordings, *EXACT, rate=model.rate), expected, LIMITS[name])
    assert least_cosine(hear(path, recordings, rate=model.rate), expected) > 0.999
    if file_type == "F16":
        inferrel("quantize", path, path := tmp_path / "quantized.gguf", "Q8_0", **OFFLINE)
        assert least_cosine(hear(path, recordings, rate=model.rate), expected) > 0.999
        assert name not in music.WITH_TEXT or least_cosine(read(path, TEXTS), texts(model)) > 0.999
    elif name in music.WITH_TEXT:
        assert_within(read(path, TEXTS, *EXACT), texts(model), LIMITS[name])


@pytest.mark.parametrize("name", NAMES)
def test_a_noncommercial_licence_is_shown(name, folders):
    with recorded([sound(48000)], 24000) as files:
        assert ("cc-by-nc-4.0" in attempt("embed", folders[name], *files, **OFFLINE).stderr) == (name != "clap")


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("clap", "audio_config.enable_fusion", True, "enable_fusion"),
        ("clap", "audio_config.window_size", 7, "windows of 7"),
        ("clap", "audio_config.depths", [2, 1, 4, 2], "audio_model.audio_encoder.layers.2.blocks.3"),
        ("mert", "deepnorm", True, "deepnorm"),
        ("mert2", "intermediate_size", 100, "layers.0.ffn1.w_1.weight"),
        ("mert2", "num_hidden_layers", 1, "has no place"),
        ("muq", "w2v2_config.position_embeddings_type", "relative", "rotary"),
        ("muq", "conv_dim", 16, "model.conv.conv.0.conv1.weight"),
        ("muq_mulan", "audio_transformer.tf_depth", 2, "tf_depth"),
    ],
)
def test_settings_are_checked(name, place, value, message, folders, tmp_path):
    folder = shutil.copytree(folders[name], tmp_path / "model")
    settings = part = json.loads((folder / "config.json").read_text())
    *parents, key = place.split(".")
    for parent in parents:
        part = part[parent]
    part[key] = value
    (folder / "config.json").write_text(json.dumps(settings))
    assert message in refusal("embed", folder, "song.wav", **OFFLINE)
