"""The prefix cache, speculation and tool calls, on each kind of state that a model keeps beside plain attention's."""

import importlib
import json

import jsonschema
import numpy as np
import pytest
from architectures.harness import WIDTH
from architectures.publishing import with_files
from server.models import CHOICE, TEMPLATE, saved_folder
from server.test_caching import CHAT, LONG, ask, turns
from support.serving import Served

KINDS = {
    "qwen3next": ("Qwen3NextForCausalLM", "CONFIG"),  # the delta rule
    "kimi-linear": ("KimiLinearForCausalLM", "CONFIG"),  # the same by column, and latent attention
    "granitehybrid": ("GraniteMoeHybridForCausalLM", "GRANITE"),  # a scan with heads
    "jamba": ("JambaForCausalLM", "CONFIG"),  # a scan by column
    "falcon-h1": ("FalconH1ForCausalLM", "CONFIG"),  # a scan and attention in one layer
    "lfm2": ("Lfm2ForCausalLM", "SHRUNK"),  # a convolution alone
    "glm-dsa": ("GlmMoeDsaForCausalLM", "SHARED"),  # an indexer's keys
}
START = " ".join(str(number * number) for number in range(120))
CHATS = [turns(START), turns(START, "Squares.", "And cubes?"), turns(START, "Squares.", "Why?")]


def blurred(folder):
    """Makes a draft model that is often right, but not always."""
    (name,) = [name for name in folder.tensors if name.endswith("norm.weight") and ".layers." not in name]
    folder.tensors[name] = folder.tensors[name] + np.random.default_rng(0).normal(0, 0.6, WIDTH).astype(np.float32)


def hybrid(path, name, *edits):
    class_name, settings = KINDS[name]
    config = getattr(importlib.import_module(f"architectures.cases.{name}"), settings)
    saved_folder(path, class_name, {**config, **LONG}, with_files({"chat_template.jinja": TEMPLATE}), *edits)
    return path


@pytest.mark.parametrize("name", KINDS)
def test_the_cache_and_speculation_change_no_answer(tmp_path, name):
    model = hybrid(tmp_path / "model", name)
    # Sampling makes a random model's answer follow small changes in its logits.
    options = {"max_tokens": 40, "temperature": 0.7, "seed": 7}
    with Served(model, "--no-speculation") as server:
        cold = [ask(server, chat, cache_prompt=False, **options) for chat in CHATS]
    assert min(evaluated for _, evaluated in cold) > len(START)

    with Served(model, "--metrics", "-md", hybrid(tmp_path / "draft", name, blurred)) as server:
        warm = [ask(server, chat, **options) for chat in [*CHATS, CHATS[0]]]
        assert 0 < server.metric("accepted_tokens_total") < server.metric("drafted_tokens_total")
    assert [answer for answer, _ in warm] == [answer for answer, _ in [*cold, cold[0]]]
    assert max(evaluated for _, evaluated in warm[1:]) < 100  # the new turns, and the opening of the answer


def test_a_tool_is_called_and_its_result_read_from_the_cache_on(tmp_path):
    tools = [{"type": "function", "function": {"name": "pick", "parameters": CHOICE}}]
    asked = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "seed": 1, "max_tokens": 500}
    with Served(hybrid(tmp_path, "granitehybrid")) as server:
        reply = server.json(CHAT, {"messages": CHATS[0], **asked})
        (choice,) = reply["choices"]
        (call,) = choice["message"]["tool_calls"]
        assert (choice["finish_reason"], call["function"]["name"]) == ("tool_calls", "pick")
        jsonschema.validate(json.loads(call["function"]["arguments"]), CHOICE)

        messages = [*CHATS[0], choice["message"], {"role": "tool", "tool_call_id": call["id"], "content": "Picked."}]
        answer, evaluated = ask(server, messages, tools=tools, tool_choice="none")
        cold_answer, all_tokens = ask(server, messages, tools=tools, tool_choice="none", cache_prompt=False)
        assert answer == cold_answer
        assert evaluated < all_tokens - len(START)
