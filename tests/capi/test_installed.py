"""Builds the examples in C and C++ outside the tree, against an installed copy that has since been moved."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from index.samples import text_embedder
from server.models import chat_gguf
from support.installing import CHAT_MODEL, EXAMPLES, ROOT, call, install
from support.program import array, inferrel, report

STRICT = "-Wall -Wextra -Wpedantic -Werror"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("installed")
    return install(path / "first").rename(path / "second")


def built(language, prefix, path, *options):
    shutil.copytree(EXAMPLES / language, path / "source")
    call("cmake", "-S", path / "source", "-B", path, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    call("cmake", "--build", path)
    return path


def architectures():
    return [entry["name"] for entry in report("architectures")]


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_c_programs_build_with_cmake_and_match_the_command(prefix, tmp_path, linkage):
    programs = built("c", prefix, tmp_path, f"-DLINKAGE={linkage}", f"-DCMAKE_C_FLAGS=-std=c99 {STRICT}")
    assert call(programs / "architectures").split() == architectures()

    model = chat_gguf(tmp_path / "chat.gguf")
    assert call(programs / "chat", model, "Hello") == inferrel("run", model, "-p", "Hello", "--temp", 0, "-n", 64)
    failed = subprocess.run([programs / "chat", tmp_path / "absent.gguf", "Hello"], capture_output=True, text=True)
    assert failed.returncode == 1 and "absent.gguf" in failed.stderr

    embedder = text_embedder(tmp_path / "embedder.gguf")
    first, second = array("embed", embedder, "-p", "owls", "東京")
    assert float(call(programs / "similarity", embedder, "owls", "東京")) == pytest.approx(first @ second, abs=1e-6)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="there is no pkg-config here")
@pytest.mark.parametrize("package", ["inferrel", "inferrel-static"])
def test_pkg_config_links_every_architecture(prefix, tmp_path, package):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(call("pkg-config", "--cflags", "--libs", package, env=environment))
    call("cc", EXAMPLES / "c/architectures.c", "-o", tmp_path / "program", *flags)
    assert call(tmp_path / "program").split() == architectures()
    assert (b"libinferrel." in (tmp_path / "program").read_bytes()) == (package == "inferrel")


def test_the_cpp_program_answers_from_the_right_note(prefix, tmp_path):
    program = built("cpp", prefix, tmp_path, f"-DCMAKE_CXX_FLAGS={STRICT}") / "ask"
    notes = ["Owls hunt at night.", "The code of the crate is 4417.", "Water boils at 100 C."]
    reranker = "cross-encoder/ms-marco-MiniLM-L6-v2"
    note, answer = call(program, reranker, CHAT_MODEL, "What is the code of the crate?", *notes).split("\n", 1)
    assert note == notes[1] and "4417" in answer


@pytest.mark.skipif(sys.platform != "linux", reason="it asks ldd")
def test_nothing_is_left_to_find_in_the_checkout(prefix):
    loaded = call("ldd", prefix / "bin/inferrel")
    assert "not found" not in loaded and ".deps" not in loaded and str(ROOT) not in loaded
    assert f"{prefix}/bin/../lib/inferrel/libfmt" in loaded
    for path in [*prefix.glob("lib/inferrel/*.so*"), *prefix.glob("lib/*/*.pc"), *prefix.glob("lib/cmake/*/*")]:
        assert b"/.deps/" not in path.read_bytes(), path
    assert (prefix / "share/licenses/inferrel/xgrammar/LICENSE").exists()
