"""Builds examples/plugin outside the tree, against an installed copy, and runs it."""

import os
import shutil
import subprocess
import sys

import pytest
from architectures.harness import Transformers, assert_close
from architectures.tasks import EXACT, Logits
from safetensors.numpy import save_file
from support.installing import ROOT, call, install
from support.models import Folder
from support.program import PROGRAM, refusal, report

TASK = Logits()
SETTINGS = {"head_dim": 16, "query_pre_attn_scalar": 9, "sliding_window": 41, "num_hidden_layers": 3}
SETTINGS |= {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="module")
def plugin(prefix, tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin")
    shutil.copytree(ROOT / "examples/plugin", path / "source")
    call("cmake", "-S", path / "source", "-B", path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("cmake", "--build", path / "build")
    return path / "build/libvaultgemma.so"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Transformers("VaultGemmaForCausalLM", SETTINGS).build("vaultgemma", TASK, tmp_path_factory.mktemp("model"))


def test_the_plugin_matches_transformers(plugin, model):
    assert "VaultGemmaForCausalLM" in refusal("inspect", model.folder)
    assert_close(TASK.inferrel(model.folder, *EXACT, "--plugin", plugin), model.expected)


def test_the_installed_program_loads_it(prefix, plugin):
    assert "vaultgemma" in call(prefix / "bin/inferrel", "architectures", "--plugin", plugin)


def test_the_variable_names_folders_and_a_plugin_loads_once(plugin, monkeypatch):
    monkeypatch.setenv("INFERREL_PLUGIN_PATH", os.pathsep.join(["", str(plugin.parent)]))
    assert "vaultgemma" in [entry["name"] for entry in report("--plugin", plugin, "architectures")]


def test_nothing_loads_from_a_models_folder(plugin, model, tmp_path, monkeypatch):
    folder = shutil.copytree(model.folder, tmp_path / "model")
    shutil.copy(plugin, folder)
    monkeypatch.setenv("INFERREL_PLUGIN_PATH", os.pathsep)
    assert "not supported" in refusal("inspect", ".", cwd=folder)


def test_other_builds_and_other_files_are_refused(plugin, tmp_path):
    older = tmp_path / "older.so"
    mark = b"inferrel plugin for build "
    before, _, after = plugin.read_bytes().partition(mark)
    older.write_bytes(before + mark + b"0.0.0" + after[5:])
    assert "was built for inferrel 0.0.0" in refusal("architectures", "--plugin", older)
    assert "not a plugin" in refusal("architectures", "--plugin", ROOT / "LICENSE")
    assert "no plugin at" in refusal("architectures", "--plugin", tmp_path / "absent.so")


def test_the_first_layer_to_depart_is_named(plugin, model, tmp_path):
    def compare(*flags):
        script = [sys.executable, ROOT / "scripts/find_divergence.py", "--inferrel", PROGRAM, model.folder]
        return subprocess.run([*script, "--plugin", plugin, *flags], capture_output=True, text=True)

    assert compare().stdout.endswith("Every layer agrees.\n")

    # An adapter makes one layer of ours wrong.
    weight = Folder.read(model.folder).tensors["model.layers.1.mlp.up_proj.weight"]
    stem = "base_model.model.model.layers.1.mlp.up_proj"
    halves = {f"{stem}.lora_A.weight": weight[:2].copy(), f"{stem}.lora_B.weight": weight[:, :2].copy()}
    save_file(halves, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text('{"lora_alpha": 2}')
    assert "The first to depart is layer 1," in compare("--lora", tmp_path).stderr
