"""`generate` and `chat`. A grammar forces the tiny model's words where they matter."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest
from cli.tiny_models import scripted_gguf
from server.models import CHOICE, HELLO, PATHS, STAT, TEMPLATE, calls
from support import byte_tokenizer
from support.program import inferrel, logits, report

GREEDY = {"temperature": 0, "max_tokens": 24, "ignore_eos": True}


@pytest.fixture(scope="module")
def model(package, chat_path):
    return package.Model(chat_path)


def test_it_describes_itself(package, model):
    assert (model.architecture, model.capabilities) == ("llama", {"generate", "chat"})
    assert (model.vocabulary, model.width) == (byte_tokenizer.VOCABULARY, 0)
    assert package.architectures() == [entry["name"] for entry in report("architectures")]
    assert package.__version__ == inferrel("--version").strip()


def test_special_tokens_stay_text_unless_asked_for(model):
    text = "é</s>\0"
    assert model.tokenize(text, add_special=False) == byte_tokenizer.encode(text)
    tokens = model.tokenize(text, add_special=False, parse_special=True)
    assert byte_tokenizer.EOS in tokens and model.detokenize(tokens) == text


def test_replies_are_those_of_the_command(model, chat_path):
    flags = ["-p", "Hello", "-n", 24, "--ignore-eos", "--temp", 0.9, "--seed", 7]
    settings = GREEDY | {"temperature": 0.9, "seed": 7}
    assert f"{model.chat('Hello', **settings)}\n" == inferrel("run", chat_path, *flags)
    assert f"{model.generate('Hello', **settings)}\n" == inferrel("run", chat_path, "--raw", *flags)
    unseeded = GREEDY | {"temperature": 2, "top_k": 0, "min_p": 0}
    assert model.generate("Hello", **unseeded).tokens != model.generate("Hello", **unseeded).tokens


def test_tokens_and_their_logprobs_follow_the_logits(model, chat_path):
    prompt = model.tokenize("Hello")
    reply = model.generate(np.array(prompt), temperature=0, max_tokens=4, logprobs=True)
    rows = logits(chat_path, prompt + reply.tokens[:-1])[-4:].astype(np.float64)
    assert reply.tokens == rows.argmax(axis=1).tolist() and reply.prompt_tokens == len(prompt)
    assert reply.logprobs == pytest.approx(rows.max(axis=1) - np.log(np.exp(rows).sum(axis=1)), abs=1e-4)


def test_a_stream_joins_to_the_reply(model):
    stream = model.chat(HELLO, stream=True, grammar='root ::= "ñ語🦉 red green"', stop="d gr")
    pieces = list(stream)
    assert len(pieces) > 3 and "".join(pieces) == stream.reply().text == "ñ語🦉 re"
    assert stream.reply().finish_reason == "stop" and list(stream) == []


def test_another_thread_cancels(model):
    stream = model.chat(HELLO, stream=True, ignore_eos=True)
    first = next(stream)
    threading.Timer(0.05, stream.cancel).start()
    assert stream.reply().finish_reason == "cancelled" and stream.reply().text.startswith(first)
    finished = model.chat(HELLO, stream=True, grammar='root ::= "done"')
    with finished:
        assert "".join(finished) == "done"
    assert finished.reply().finish_reason == "stop"


def test_reasoning_and_calls_come_apart(package, tmp_path):
    script = [b"<think>", b"hm", b"</think>", calls("stat", *PATHS).encode()]
    model = package.Model(scripted_gguf(tmp_path / "m.gguf", script, {"context_length": 1024}), chat_template=TEMPLATE)
    settings = {"tools": [STAT], "temperature": 0, "chat_template_kwargs": {"enable_thinking": True}}
    stream = model.chat(HELLO, stream=True, **settings)
    pieces = list(stream.pieces())
    reply = stream.reply()
    assert (reply.text, reply.reasoning, reply.finish_reason) == ("", "hm", "tool_calls")
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("stat", path) for path in PATHS]
    assert [piece.text for piece in pieces if piece.kind != "tool_arguments"] == ["hm", "stat", "stat"]
    arguments = "".join(piece.text for piece in pieces if piece.kind == "tool_arguments")
    assert arguments == "".join(call.arguments_json for call in reply.tool_calls)

    results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in reply.tool_calls]
    later = model.chat([*HELLO, reply.message, *results], max_tokens=1, **settings)
    assert later.prompt_tokens > reply.prompt_tokens + len(arguments)


def test_a_schema_or_a_class_shapes_the_reply(package, model):
    class Choice(pydantic.BaseModel, extra="forbid"):
        metal: Literal["tin", "lead"]

    assert model.chat(HELLO, schema=CHOICE).parsed in ({"metal": "tin"}, {"metal": "lead"})
    assert isinstance(model.chat(HELLO, schema=Choice).parsed, Choice)
    with pytest.raises(package.Error, match="ended with 'length'"):
        _ = model.chat(HELLO, schema=Choice, max_tokens=2).parsed
    with pytest.raises(TypeError, match="Pydantic"):
        model.chat(HELLO, schema=int)


def test_batches_and_threads_give_the_replies_of_single_calls(model):
    prompts = [f"Prompt {number}" for number in range(300)]
    settings = GREEDY | {"max_tokens": 3}
    alone = [model.generate(prompt, **settings).tokens for prompt in prompts]
    assert len(set(map(tuple, alone))) > 1
    assert [reply.tokens for reply in model.generate_batch(iter(prompts), **settings)] == alone
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda prompt: model.generate(prompt, **settings).tokens, prompts)) == alone
    assert model.chat_batch(["Hello", HELLO], **GREEDY)[0].tokens == model.chat(HELLO, **GREEDY).tokens


def test_a_call_is_served_while_another_thread_waits(model):
    with ThreadPoolExecutor(1) as pool, model.generate("x", stream=True, ignore_eos=True) as endless:
        waiting = pool.submit(endless.reply)
        assert len(model.generate("y", **GREEDY).tokens) == 24 and not waiting.done()
    assert waiting.result().finish_reason == "cancelled"


def test_faults_are_named(package, model, chat_path, tmp_path):
    with pytest.raises(package.Error, match="absent.gguf"):
        package.Model(tmp_path / "absent.gguf")
    with pytest.raises(package.Error, match='no option "treads"'):
        package.Model(chat_path, treads=1)
    with pytest.raises(package.Error, match="not its name or path"):
        package.Model(chat_path, chat_template=tmp_path / "template.jinja")
    with pytest.raises(MemoryError):
        package.Model(chat_path, memory=1000)
    with pytest.raises(package.PromptTooLongError, match="input 2: "):
        package.Model(chat_path, context=64).generate_batch(["x", "x" * 100])
    with pytest.raises(package.Error, match=r"messages\[0\].role is missing"):
        model.chat([{"content": "x"}])
    with pytest.raises(package.Error, match="lacks the capability embed"):
        model.embed("x")
    with pytest.raises(TypeError, match="generate_batch"):
        model.generate(["x", "y"])


def test_a_model_pickles_and_closes(package, chat_path):
    with package.Model(chat_path, context=100) as model:
        copy = pickle.loads(pickle.dumps(model))
        stream = model.generate("x", stream=True, **GREEDY)
    with pytest.raises(package.Error, match="has been closed"):
        model.tokenize("x")
    assert copy.context_length == 100 and stream.reply().tokens == copy.generate("x", **GREEDY).tokens
