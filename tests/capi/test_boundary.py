"""What only a caller in C can get wrong. The rest of the interface is tested through the Python package."""

import ctypes
import threading
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p

import pytest
from index.samples import text_embedder
from server.models import chat_gguf
from support.program import PROGRAM

OK, FAILED, PROMPT_TOO_LONG, OUT_OF_MEMORY, INTERRUPTED = range(5)
NONE, ONE = c_size_t(0), c_size_t(1)
Watcher = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_int64, c_int64)


class Input(ctypes.Structure):
    _fields_ = [("text", c_char_p), ("path", c_char_p), ("values", c_void_p), ("size", c_size_t), ("rate", c_int64)]


@pytest.fixture(scope="module")
def library():
    (path,) = (path for path in PROGRAM.parent.glob("libinferrel.*") if path.suffix in (".so", ".dylib", ".dll"))
    loaded = ctypes.CDLL(str(path))
    loaded.inferrel_last_error.restype = c_char_p
    return loaded


def opened(library, path, options=None):
    handle = c_void_p()
    assert library.inferrel_model_open(bytes(path), options, byref(handle)) == OK, library.inferrel_last_error()
    return handle


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return chat_gguf(tmp_path_factory.mktemp("chat") / "tiny.gguf")


@pytest.fixture
def model(library, path):
    handle = opened(library, path)
    yield handle
    library.inferrel_model_close(handle)


def test_null_is_refused_by_name(library, model):
    out, size = byref(c_void_p()), byref(c_size_t())
    for function, arguments, name in [
        ("model_open", (None, None, out), "name"),
        ("model_open", (b"x", None, None), "model"),
        ("tokenize", (None, b"x", ONE, 0, out, size), "model"),
        ("tokenize", (model, None, ONE, 0, out, size), "text"),
        ("detokenize", (model, None, ONE, out, size), "tokens"),
        ("generate", (model, b"x", None, None), "stream"),
        ("chat", (model, None, ONE, None, out), "messages"),
        ("chat", (model, (c_char_p * 2)(b"user", None), ONE, None, out), "a message's content"),
        ("stream_next", (None, (c_size_t * 3)()), "stream"),
        ("stream_wait", (None, out), "stream"),
        ("embed", (model, None, ONE, None, out), "inputs"),
        ("rerank", (model, None, None, NONE, None), "query"),
        ("index_open", (None, None, None, out), "path"),
        ("index_search", (None, byref(Input(b"x")), ONE, out, size), "index"),
    ]:
        assert getattr(library, f"inferrel_{function}")(*arguments) == FAILED
        assert library.inferrel_last_error().decode() == f"{name} is NULL"
    for function in ["model_close", "stream_cancel", "stream_close", "index_close", "free"]:
        getattr(library, f"inferrel_{function}")(None)


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        (b"x", b"{", "not valid JSON"),
        (b"x", b"[]", "must be a JSON object"),
        (b"x", b'{"temprature": 0}', 'no option "temprature"'),
        (b"x", b'{"max_tokens": "many"}', "max_tokens must be"),
        (b"x", b'{"prompt": "y"}', "second prompt"),
        (b"x", b'{"tools": []}', "is for chat"),
        (None, None, "prompt is missing"),
        (None, b'{"prompt": [99999]}', "outside the model's vocabulary"),
    ],
)
def test_a_bad_request_leaves_no_handle(library, model, prompt, options, words):
    stream = c_void_p(1)
    assert library.inferrel_generate(model, prompt, options, byref(stream)) == FAILED
    assert stream.value is None and words in library.inferrel_last_error().decode()


def test_statuses_tell_faults_apart(library, path):
    handle = c_void_p()
    assert library.inferrel_model_open(bytes(path), b'{"memory": 1000}', byref(handle)) == OUT_OF_MEMORY
    small = opened(library, path, b'{"context": 64}')
    assert library.inferrel_generate(small, b"x" * 100, None, byref(handle)) == PROMPT_TOO_LONG
    library.inferrel_model_close(small)


def test_an_input_is_of_one_kind(library, tmp_path):
    model = opened(library, text_embedder(tmp_path / "embedder.gguf"))
    vector = (ctypes.c_float * 32)()
    for given, words in [(Input(), b"input 1 is empty"), (Input(b"x", b"y"), b"more than one")]:
        assert library.inferrel_embed(model, byref(given), ONE, None, vector) == FAILED
        assert words in library.inferrel_last_error()
    library.inferrel_model_close(model)


def test_each_thread_has_its_own_message(library):
    library.inferrel_model_open(None, None, None)
    other = threading.Thread(target=library.inferrel_stream_wait, args=(None, None))
    other.start()
    other.join()
    assert library.inferrel_last_error() == b"model is NULL"


def test_a_stream_outlives_an_interruption_and_its_model(library, path):
    model, stream, reply = opened(library, path), c_void_p(), c_void_p()
    assert library.inferrel_generate(model, b"x", b'{"ignore_eos": true}', byref(stream)) == OK
    library.inferrel_model_close(model)
    watcher = Watcher(lambda *_: 1)
    library.inferrel_watch(watcher, None)
    status = library.inferrel_stream_wait(stream, byref(reply))
    library.inferrel_watch(None, None)
    assert status == INTERRUPTED and reply.value is None
    library.inferrel_stream_cancel(stream)
    assert library.inferrel_stream_wait(stream, byref(reply)) == OK and reply.value
    library.inferrel_stream_close(stream)
