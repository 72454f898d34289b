"""How the package behaves in a process: imports, signals, forks, the end, its command and its examples."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from index.samples import TEXTS, write_files
from support.installing import CHAT_MODEL, EXAMPLES, ROOT, call
from support.program import inferrel

on_posix = pytest.mark.skipif(sys.platform == "win32", reason="it needs signals or fork")


@pytest.fixture
def python(environment):
    return lambda *arguments: call(sys.executable, *arguments, env=environment)


def test_importing_it_imports_nothing_large(python):
    assert python("-c", "import sys, inferrel; print(*{'numpy', 'pydantic', 'ray'} & set(sys.modules))") == "\n"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_python_keeps_its_own_libraries(python, site):
    maps = python("-c", "import inferrel, ssl, sqlite3; print(open('/proc/self/maps').read())")
    paths = {line.split(maxsplit=5)[5] for line in maps.splitlines() if ".so" in line}
    assert not any("/.deps/libraries/" in path for path in paths)
    assert [path.startswith(os.path.realpath(sys.prefix)) for path in paths if "libstdc++" in path] == [True]
    for name in ["libssl", "libsqlite3"]:
        assert sorted(path.startswith(str(site)) for path in paths if name in path) == [False, True]


@on_posix
@pytest.mark.parametrize(
    "work",
    [
        "chat.generate('x', ignore_eos=True)",
        "list(chat.generate('x', stream=True, ignore_eos=True))",
        "embedder.embed(['x' * 128] * 2_000_000)",
    ],
)
def test_ctrl_c_stops_a_call_and_leaves_the_model_usable(environment, chat_path, embedder_path, work):
    script = f"""
        import signal, sys, inferrel, numpy
        signal.signal(signal.SIGINT, signal.default_int_handler)
        chat, embedder = map(inferrel.Model, sys.argv[1:])
        try:
            print("started", flush=True)
            {work}
        except KeyboardInterrupt:
            print(chat.generate("x", grammar='root ::= "usable"'), embedder.embed("x").shape)
    """
    command = [sys.executable, "-c", textwrap.dedent(script), chat_path, embedder_path]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "started\n"
            time.sleep(2 if "embed" in work else 0.3)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20)[0] == "usable (32,)\n"
        finally:
            process.kill()


@on_posix
def test_a_fork_gets_an_error_and_not_a_hang(python, embedder_path):
    script = """
        import os, sys, inferrel
        model = inferrel.Model(sys.argv[1])
        vector = model.embed("x")
        if os.fork() == 0:
            try:
                model.embed("x")
            except inferrel.Error as error:
                print("before a fork" in str(error), (inferrel.Model(sys.argv[1]).embed("x") == vector).all())
        else:
            print(os.wait()[1], (model.embed("x") == vector).all())
    """
    assert python("-c", textwrap.dedent(script), embedder_path) == "True True\n0 True\n"


def test_the_process_may_end_while_threads_generate(python, chat_path):
    script = """
        import sys, threading, time, inferrel
        model = inferrel.Model(sys.argv[1])
        for _ in range(4):
            threading.Thread(target=list, args=[model.generate("x", stream=True, ignore_eos=True)], daemon=True).start()
        time.sleep(0.2)
        print("ended")
    """
    assert python("-c", textwrap.dedent(script), chat_path) == "ended\n"


def test_the_command_is_the_program(python, environment):
    assert python("-m", "inferrel", "architectures") == inferrel("architectures")
    wrong = subprocess.run([sys.executable, "-m", "inferrel", "run"], env=environment, capture_output=True, text=True)
    assert wrong.returncode == 2 and "model is required" in wrong.stderr


def test_it_ships_its_types(site):
    assert (site / "inferrel/py.typed").exists()
    assert (site / "inferrel/_core.pyi").read_text() == (ROOT / "python/inferrel/_core.pyi").read_text()


def test_the_examples_that_chat(python):
    assert "Paris" in python(EXAMPLES / "python/chat.py", CHAT_MODEL, "What is the capital of France?")
    mood, returns = python(EXAMPLES / "python/extract.py", CHAT_MODEL, "Lovely soup.").split()
    assert mood in ("pleased", "annoyed") and returns in ("True", "False")
    called = python(EXAMPLES / "python/tools.py", CHAT_MODEL, "When does tin melt?").splitlines()[0]
    assert called in ("melting_point tin 232", "melting_point lead 327", "melting_point gold 1064")


def test_the_example_that_searches(python, tmp_path):
    folder = write_files(tmp_path, TEXTS)
    found = python(EXAMPLES / "python/search.py", "sentence-transformers/all-MiniLM-L6-v2", folder, "birds of prey")
    assert found.splitlines()[0].endswith("owls.txt")
