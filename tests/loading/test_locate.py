"""Finding a model by name: paths, a mock hub, the cache that is shared with Python, and Ollama's store."""

import base64
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save
from support.checkpoints import PROBES, described, dump, refusal, write_gguf
from support.mock_hub import MockHub, Server, checksum, tunnel_to

WEIGHTS = {"w": np.arange(50000, dtype=np.float32)}
LOADED = {"w": described("F32", WEIGHTS["w"])}
NEEDED = {
    "config.json": b'{"hidden_size": 8}',
    "tokenizer.json": b"{}",
    "chat_template.jinja": b"",
    "additional_chat_templates/tool_use.jinja": b"tools",
    "modules.json": b'[{"type": "Transformer", "path": ""}, {"type": "Pooling", "path": "1 Pooling"}]',
    "1 Pooling/config.json": b'{"mean": true}',
    "model.safetensors": save(WEIGHTS),
}
UNNEEDED = {"pytorch_model.bin": b"a", "onnx/config.json": b"b", "vocab.txt": b"c", "consolidated.safetensors": b"d"}
SIZE = len(NEEDED["model.safetensors"])
REPOSITORY = Path("home/.cache/huggingface/hub/models--owner--model")
BLOB = REPOSITORY / "blobs" / checksum("model.safetensors", NEEDED["model.safetensors"])


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """A hub, in an environment that leads nowhere else."""
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING", "TRANSFORMERS_", "XDG_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    mock = MockHub({**NEEDED, **UNNEEDED})
    monkeypatch.setenv("HF_ENDPOINT", mock.api.url)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    monkeypatch.chdir(tmp_path)
    yield mock
    mock.stop()


def python_hub(call):
    environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, "-c", f"import huggingface_hub as hub; print(hub.{call})"]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def ranges(hub):
    return [headers["Range"] for _, headers in hub.store.requests]


def test_downloads_what_is_needed_and_then_stays_off_the_network(hub):
    loaded = dump("owner/model")
    assert (loaded.tensors, loaded.keys["modules.1.config.mean"]) == (LOADED, "true")
    assert sorted(hub.downloads()) == sorted(set(NEEDED) - {"chat_template.jinja"})
    assert (loaded.path / "chat_template.jinja").read_bytes() == b""
    done = [done for file, done, total in loaded.progress if (file, total) == ("model.safetensors", SIZE)]
    assert done == sorted(set(done)) and (done[0], done[-1]) == (0, SIZE) and len(done) > 2

    hub.api.requests.clear()
    assert dump("owner/model").path == dump("https://huggingface.co/owner/model").path == loaded.path
    assert hub.api.requests == []


def test_follows_a_renamed_repository():
    assert dump("owner/renamed").tensors == LOADED


def test_shards_come_from_the_index(hub):
    hub.files["part.safetensors"] = hub.files.pop("model.safetensors")
    hub.files["model.safetensors.index.json"] = b'{"weight_map": {"w": "part.safetensors"}}'
    assert dump("owner/model").tensors == LOADED
    assert "consolidated.safetensors" not in hub.downloads()


def test_refresh_fetches_only_what_changed(hub):
    dump("owner/model")
    hub.commit = "b" * 40
    hub.files["config.json"] = b'{"hidden_size": 9}'
    assert dump("owner/model").keys["hidden_size"] == "8"
    assert dump("owner/model", "--refresh").keys["hidden_size"] == "9"
    assert hub.downloads() == ["config.json"]
    assert dump("owner/model").keys["hidden_size"] == "9"


def test_failed_refresh_keeps_the_earlier_revision(hub):
    earlier = dump("owner/model").path
    hub.commit = "b" * 40
    hub.listed["model.safetensors"] = {"lfs": {"oid": "f" * 64}}
    assert "wrong checksum" in refusal("owner/model", "--refresh")
    assert dump("owner/model").path == earlier


def test_python_uses_our_download(hub):
    snapshot = dump("owner/model").path
    found = python_hub(f"snapshot_download('owner/model', allow_patterns={list(NEEDED)}, local_files_only=True)")
    assert found == str(snapshot)
    assert python_hub("scan_cache_dir().warnings") == "[]"
    assert python_hub("get_cached_repo_tree('owner/model').__len__()") == str(len(hub.files))


def test_we_use_pythons_download(hub):
    snapshot = python_hub("snapshot_download('owner/model')")
    hub.api.requests.clear()
    assert str(dump("owner/model").path) == snapshot
    assert hub.api.requests == []


@pytest.mark.parametrize("has_listing", [True, False])
def test_completes_what_python_left_partial(hub, has_listing):
    python_hub("snapshot_download('owner/model', ignore_patterns='tokenizer.json')")
    if not has_listing:
        shutil.rmtree(REPOSITORY / "trees")
    hub.api.requests.clear()
    assert dump("owner/model").tensors == LOADED
    assert hub.downloads() == ["tokenizer.json"]


def test_a_snapshot_of_another_branch_is_not_taken_for_main(hub):
    python_hub("snapshot_download('owner/model', revision='draft')")
    hub.commit = "b" * 40
    assert dump("owner/model").path.name == hub.commit


def test_without_a_network(hub):
    dump("owner/model")
    shutil.rmtree(REPOSITORY / "trees")
    hub.stop()
    assert dump("owner/model").tensors == LOADED
    BLOB.unlink()
    start = time.monotonic()
    assert "owner/model: cannot reach 127.0.0.1" in refusal("owner/model")
    assert time.monotonic() - start < 5


def test_offline_mode(hub):
    offline = {**os.environ, "HF_HUB_OFFLINE": "1"}
    assert "offline" in refusal("owner/model", env=offline)
    assert hub.api.requests == []
    dump("owner/model")
    assert dump("owner/model", "--refresh", env=offline).tensors == LOADED


@pytest.mark.parametrize(
    ("variable", "inside"), [("HF_HUB_CACHE", ""), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_cache_variables(tmp_path, monkeypatch, variable, inside):
    monkeypatch.setenv(variable, "~/chosen")
    assert dump("owner/model").path.parents[2] == tmp_path / "home/chosen" / inside


def test_resumes_after_each_break(hub):
    hub.send = lambda request, content: hub.send_range(request, content, stop_after=25000)
    assert dump("owner/model").tensors == LOADED
    assert ranges(hub) == [None, *(f"bytes={start}-" for start in range(25000, SIZE, 25000))]


def test_waits_for_a_busy_server(hub):
    statuses = [503, 429]
    hub.send = lambda request, content: request.reply(statuses.pop()) if statuses else request.reply(200, content)
    assert dump("owner/model").tensors == LOADED


def test_gives_up_when_nothing_arrives(hub):
    hub.send = lambda request, content: hub.send_range(request, content, stop_after=0)
    assert "cannot finish reading" in refusal("owner/model")


def test_killed_download_is_not_complete_and_resumes(hub):
    killed = threading.Event()
    hub.send = lambda request, content: (hub.send_range(request, content, stop_after=70000), killed.wait(30))
    partial = BLOB.with_suffix(".incomplete")
    with subprocess.Popen([PROBES / "dump_checkpoint", "owner/model"]) as process:
        while process.poll() is None and not (partial.exists() and partial.stat().st_size == 70000):
            time.sleep(0.01)
        process.kill()
    killed.set()
    assert "not completely in the cache" in refusal("owner/model", env={**os.environ, "HF_HUB_OFFLINE": "1"})
    hub.send = hub.send_range
    assert dump("owner/model").tensors == LOADED
    assert ranges(hub) == [None, "bytes=70000-"]


@pytest.mark.parametrize("honours_ranges", [True, False])
@pytest.mark.parametrize("size", [100, SIZE, SIZE + 1])
def test_damaged_leftovers_are_replaced(hub, size, honours_ranges):
    BLOB.parent.mkdir(parents=True)
    BLOB.with_suffix(".incomplete").write_bytes(b"x" * size)
    if not honours_ranges:
        hub.send = lambda request, content: request.reply(200, content)
    assert dump("owner/model").tensors == LOADED


@pytest.mark.parametrize(
    ("path", "listed", "fault"),
    [
        ("config.json", {"oid": "f" * 40}, "wrong checksum"),
        ("model.safetensors", {"lfs": {"oid": "f" * 64}}, "wrong checksum"),
        ("model.safetensors", {"size": 10}, "more than the 10 bytes"),
        ("model.safetensors", {"size": 2**62}, "is free; make room"),
        ("model.safetensors", {"lfs": {"oid": "../../escaped"}}, "no checksum"),
    ],
)
def test_files_must_match_the_listing(hub, path, listed, fault):
    hub.listed[path] = listed
    assert fault in refusal("owner/model")
    assert not (REPOSITORY / "snapshots" / hub.commit / path).exists()


def test_names_from_the_hub_stay_inside_the_cache(hub, tmp_path):
    hub.files = {"../../../escaped.gguf": b"x", f"{tmp_path}/escaped.gguf": b"x"}
    assert "neither GGUF files" in refusal("owner/model")
    hub.commit = "../../escaped"
    assert "names no commit" in refusal("owner/model")
    assert list(tmp_path.iterdir()) == []


def test_processes_share_one_download(hub):
    hub.send = lambda request, content: (time.sleep(0.5), hub.send_range(request, content))
    with ThreadPoolExecutor(4) as pool:
        assert [loaded.tensors for loaded in pool.map(dump, ["owner/model"] * 4)] == [LOADED] * 4
    assert len(hub.store.requests) == 1


@pytest.mark.parametrize("source", ["variable", "file"])
def test_token_goes_only_to_the_hub(hub, monkeypatch, source):
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", "secret")
    else:
        REPOSITORY.parents[1].mkdir(parents=True)
        (REPOSITORY.parents[1] / "token").write_text("secret\n")
    dump("owner/model")
    assert {headers["Authorization"] for _, headers in hub.api.requests} == {"Bearer secret"}
    assert {headers["Authorization"] for _, headers in hub.store.requests} == {None}


def test_plain_proxy(hub, monkeypatch):
    proxy = Server(lambda request: request.reply(407))
    monkeypatch.setenv("http_proxy", proxy.url)
    assert "407" in refusal("owner/model")
    assert proxy.requests[0][0].startswith(hub.api.url)
    monkeypatch.setenv("no_proxy", "localhost, 127.0.0.1")
    assert dump("owner/model").tensors == LOADED
    proxy.stop()


def test_tls_and_tunnels(hub, monkeypatch):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=hub -addext"
    subprocess.run(
        [Path(sys.executable).with_name("openssl"), *request.split(), "subjectAltName=IP:127.0.0.1,DNS:localhost"],
        check=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert", "key")
    secure = MockHub(NEEDED, tls)
    monkeypatch.setenv("HF_ENDPOINT", secure.api.url)
    assert "SSL_CERT_FILE" in refusal("owner/model")
    monkeypatch.setenv("SSL_CERT_FILE", "cert")
    store_url, secure.store.url = secure.store.url, hub.store.url
    assert "without TLS" in refusal("owner/model")
    secure.store.url = store_url
    assert dump("owner/model").tensors == LOADED

    proxy = Server(tunnel_to(secure.api))
    monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//user:p%40ss@"))
    dump("owner/model", "--refresh")
    password = "Basic " + base64.b64encode(b"user:p@ss").decode()
    assert {headers["Proxy-Authorization"] for _, headers in proxy.requests} == {password}
    assert {headers["Proxy-Authorization"] for _, headers in secure.api.requests} == {None}
    proxy.stop()
    secure.stop()


@pytest.fixture
def gguf_hub(hub, tmp_path):
    content = write_gguf(tmp_path / "source", WEIGHTS).read_bytes()
    names = ["m-BF16", "m-UD-Q4_K_M", "m-Q4_K_M", "m.q4_k", "long-m-F16", "mmproj-F16"]
    hub.files = {"config.json": b"{}", **{f"{name}.gguf": content for name in names}}
    (tmp_path / "Q8_0").mkdir()
    write_gguf(tmp_path / "Q8_0/m.gguf", {**WEIGHTS, "v": WEIGHTS["w"]}, split_max_tensors=1)
    hub.files.update({f"Q8_0/{part.name}": part.read_bytes() for part in tmp_path.glob("Q8_0/*")})
    return hub


@pytest.mark.parametrize(
    ("tag", "files"),
    [
        ("", ["m-Q4_K_M.gguf"]),
        (":Q4_K", ["m.q4_k.gguf"]),
        (":f16", ["long-m-F16.gguf"]),
        (":m-UD-Q4_K_M.gguf", ["m-UD-Q4_K_M.gguf"]),
        (":Q8_0", ["Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf"]),
    ],
)
def test_picks_a_gguf_file(gguf_hub, tag, files):
    assert dump("owner/model" + tag).tensors["w"] == LOADED["w"]
    assert gguf_hub.downloads() == files


def test_a_new_commit_keeps_unchanged_quants_available(gguf_hub):
    dump("owner/model")
    gguf_hub.commit = "b" * 40
    dump("owner/model:Q8_0")
    gguf_hub.stop()
    assert dump("owner/model").tensors == LOADED


def test_lists_the_choices_for_an_absent_quant(gguf_hub):
    assert "m-BF16.gguf" in refusal("owner/model:Q2_K")


@pytest.mark.parametrize(("name", "advice"), [("owner/absent", "HF_TOKEN"), ("owner/model:Q4_0", "-q TYPE")])
def test_hub_names_that_lead_nowhere(name, advice):
    assert advice in refusal(name)


@pytest.mark.parametrize(
    "name", ["", "x.gguf", "absent/x.gguf", "models/x", "./x", "../x", "/absent/x", "a/b/c", "a:1b"]
)
def test_mistyped_paths_never_reach_the_hub(hub, name):
    Path("models").mkdir()
    assert "no such file" in refusal(name)
    assert hub.api.requests == []


@pytest.mark.parametrize(
    ("name", "manifest"),
    [
        ("tiny", "registry.ollama.ai/library/tiny/latest"),
        ("user/tiny:1.5b", "registry.ollama.ai/user/tiny/1.5b"),
        ("hf.co/owner/model:Q8_0", "hf.co/owner/model/Q8_0"),
    ],
)
def test_ollama_names(tmp_path, monkeypatch, name, manifest):
    monkeypatch.delenv("OLLAMA_MODELS")
    store = tmp_path / "home/.ollama/models"
    (store / "blobs").mkdir(parents=True)
    (store / "manifests" / manifest).parent.mkdir(parents=True)
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{kind}"} for kind in ["model", "x"]
    ]
    (store / "manifests" / manifest).write_text(json.dumps({"layers": layers}))
    assert f"ollama pull {name}" in refusal(name)
    write_gguf(store / "blobs/sha256-model", WEIGHTS)
    assert dump(name).tensors == LOADED
    monkeypatch.setenv("OLLAMA_MODELS", str(store.rename(tmp_path / "moved")))
    assert dump(name).tensors == LOADED
