"""Ray Data on a local cluster, and the import of what it writes. One test, since a cluster takes long to start."""

import json
import shutil
import subprocess
from pathlib import Path

import soundfile
from index.samples import INDEX, TEXTS, contents, sound, text_embedder, write_files
from support import music
from support.installing import ROOT, call
from support.program import inferrel

PYTHON = ROOT / ".deps/bindings/bin/python"


def confined(environment, home):
    """Keeps Ray on loopback. Unless it finds this file, it asks cloud metadata services where it runs."""
    write_files(home, {"ray_bootstrap_config.yaml": "{}"})
    switches = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return environment | switches | {"HOME": str(home)}


def test_two_workers_give_what_one_process_does(environment, embedder_path, chat_path, tmp_path):
    clap = music.tiny_folder("clap", tmp_path / "clap")
    write_files(tmp_path / "notes", TEXTS | {f"more/{n}.txt": f"Note {n}" for n in range(150)} | {"bad.txt": b"\xff"})
    (tmp_path / "songs").mkdir()
    for kind, seconds in enumerate([1, 21, 3]):
        soundfile.write(tmp_path / f"songs/{kind}.wav", sound(kind, seconds), 48000)
    libraries = [("notes", str(embedder_path), "*.*"), ("songs", str(clap), "*.wav")]
    (tmp_path / "libraries.json").write_text(json.dumps(libraries))
    checks = Path(__file__).with_name("ray_checks.py")
    call(PYTHON, checks, embedder_path, chat_path, tmp_path, env=confined(environment, tmp_path / "home"))

    results = json.loads((tmp_path / "results.json").read_text())
    assert results["address"] == "127.0.0.1" and (tmp_path / "killed").exists()
    assert sorted(results["texts"]) == sorted(f"Text {number}" for number in range(480))
    assert results["different"] == 0 and results["workers"] >= 2
    assert len(list(tmp_path.glob("worker-*"))) == 3, "a load for each worker, and one for the replacement"
    assert len(results["replies"]) == 40 and all(ours == alone for ours, alone in results["replies"])

    command = [PYTHON, "-m", "inferrel", "index"]
    for (name, model, _), count in zip(libraries, [153, 3]):
        folder, records = tmp_path / name, tmp_path / f"{name}-records"
        local = shutil.copytree(folder, tmp_path / f"{name}-local")
        inferrel("index", model, local)
        report = json.loads(call(*command, model, folder, "--import", records, env=environment))
        assert (report["imported"], report["unchanged"], report["embedded"]) == (count, count, 0)
        assert contents(folder / INDEX) == contents(local / INDEX)

    other = text_embedder(tmp_path / "other.gguf", seed=2)
    for records, words in [("notes-records", "another model made it"), ("songs", "as Parquet")]:
        arguments = [other, tmp_path / "notes", "--index", tmp_path / "other.sqlite", f"--import={tmp_path / records}"]
        refused = subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)
        assert refused.returncode == 1 and refused.stderr.count("\n") == 1 and words in refused.stderr
