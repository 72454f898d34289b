"""Chat completions and text completions, through OpenAI's client."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openai
import pytest
from cli.tiny_models import scripted_gguf
from server.models import CHOICE, HELLO, PATHS, STAT, THOUGHT, calls, chat_gguf
from support.byte_tokenizer import BOS, encode
from support.program import logits
from support.serving import Served, events, saying

THINK = {"chat_template_kwargs": {"enable_thinking": True}}


def chat(server, messages=HELLO, extra=None, **options):
    return server.openai.chat.completions.create(model="any", messages=messages, extra_body=extra, **options)


def both_ways(server, messages=HELLO, extra=None, **options):
    """The only choice of the whole reply, then that which the client puts together from a stream."""
    yield chat(server, messages, extra, **options).choices[0]
    with server.openai.chat.completions.stream(model="any", messages=messages, extra_body=extra, **options) as stream:
        try:
            yield stream.get_final_completion().choices[0]
        except openai.LengthFinishReasonError as error:
            yield error.completion.choices[0]


def test_a_stream_has_one_id_the_role_first_and_usage_last(served):
    body = {"messages": HELLO, "max_tokens": 9, "seed": 1, "ignore_eos": True}
    whole = served.json("/v1/chat/completions", body)
    reply = served.request("/v1/chat/completions", {**body, "stream": True, "stream_options": {"include_usage": True}})
    assert reply.headers["Content-Type"] == "text/event-stream"
    assert reply.text.endswith("data: [DONE]\n\n")
    *chunks, last = events(reply.text)
    assert {chunk["id"] for chunk in chunks} == {last["id"]} != {whole["id"]}
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    assert deltas[0]["role"] == "assistant"
    assert "".join(delta.get("content") or "" for delta in deltas) == whole["choices"][0]["message"]["content"]
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert last["choices"] == []
    assert last["usage"]["completion_tokens"] == last["timings"]["predicted_n"] == 9
    assert last["usage"]["prompt_tokens"] == len(served.json("/tokenize", {"content": served.prompt(HELLO)})["tokens"])


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_the_same_answer_cold_cached_and_in_company(chat_model, temperature):
    def ask(text):
        reply = chat(server, [{"role": "user", "content": text}], seed=11, temperature=temperature, max_tokens=150)
        return reply.choices[0].message.content, reply.usage.prompt_tokens_details.cached_tokens

    question = "List five metals. " * 5
    with Served(chat_model) as server, ThreadPoolExecutor(8) as pool:
        cold, cached = ask(question), ask(question)
        in_company = list(pool.map(ask, [f"Other {number}" for number in range(7)] + [question]))[-1]
    assert cold[1] == 0 < cached[1]
    assert cold[0] == cached[0] == in_company[0] != ""


def test_several_answers_differ_and_share_their_prompt(served):
    options = {"seed": 5, "temperature": 1.5, "max_tokens": 12, "extra": {"ignore_eos": True}}
    one, three = chat(served, **options), chat(served, n=3, **options)
    texts = [choice.message.content for choice in three.choices]
    assert [choice.index for choice in three.choices] == [0, 1, 2]
    assert texts[0] == one.choices[0].message.content and len(set(texts)) == 3
    assert (three.usage.prompt_tokens, three.usage.completion_tokens) == (one.usage.prompt_tokens, 36)
    streamed = ["", "", ""]
    for chunk in chat(served, n=3, stream=True, **options):
        streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert streamed == texts


def test_parallel_calls(served):
    forced = {"grammar": saying(calls("stat", *PATHS))}
    whole, streamed = both_ways(served, extra=forced, tools=[STAT])
    for choice in (whole, streamed):
        assert choice.finish_reason == "tool_calls" and not choice.message.content
        assert [json.loads(call.function.arguments) for call in choice.message.tool_calls] == PATHS
        assert len({call.id for call in choice.message.tool_calls}) == 2
    assert [call.index for call in streamed.message.tool_calls] == [0, 1]
    assert whole.message.tool_calls[1].function.arguments == streamed.message.tool_calls[1].function.arguments


def test_arguments_come_back_exactly_and_replay_alike(served):
    values = {"a": "\t  n += 2;\r\n\n", "b": "007", "c": "true", "d": '{"k":1}', "e": "<b>é</b> \\d", "f": 7}
    kinds = {key: {"type": "integer" if key == "f" else "string"} for key in values}
    tool = {"type": "function", "function": {"name": "put", "parameters": {"type": "object", "properties": kinds}}}
    for choice in both_ways(served, extra={"grammar": saying(calls("put", values))}, tools=[tool]):
        call = choice.message.tool_calls[0]
        assert json.loads(call.function.arguments) == values
    history = [*HELLO, choice.message.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": "ok"}]
    assert json.dumps(values, ensure_ascii=False) in served.prompt(history, tools=[tool])


def test_tool_choice(served):
    tools = [STAT, {"type": "function", "function": {"name": "pick", "parameters": CHOICE}}]
    named = {"type": "function", "function": {"name": "pick"}}
    for offered, choice in [(tools, named), (tools[1:], "required")]:
        reply = chat(served, tools=offered, tool_choice=choice, parallel_tool_calls=False, seed=1, max_tokens=500)
        (call,) = reply.choices[0].message.tool_calls
        assert call.function.name == "pick"
        jsonschema.validate(json.loads(call.function.arguments), CHOICE)


def test_every_tool_of_a_long_list_can_be_called(served):
    odd = [
        {},
        {"a": {"type": "object", "properties": {"b": {"type": "string", "maxLength": 50000}}}},
        {"a": {"type": "array", "items": {"type": "string", "pattern": "\\S"}}},
        {"a": {"description": "anything"}},
    ]
    schemas = [{"type": "object", "properties": each} for each in odd] + [CHOICE] * 56
    tools = [{"type": "function", "function": {"name": f"t{n}", "parameters": each}} for n, each in enumerate(schemas)]
    for name in ["t0", "t1", "t2", "t3", "t59"]:
        named = {"type": "function", "function": {"name": name}}
        reply = chat(served, tools=tools, tool_choice=named, seed=1, max_tokens=90)
        assert reply.choices[0].message.tool_calls[0].function.name == name


def test_reasoning_stays_apart(served):
    forced = {**THINK, "grammar": saying(THOUGHT)}
    for choice in both_ways(served, extra=forced, tools=[STAT]):
        assert (choice.message.content, choice.message.tool_calls) == ("Done.", None)
        assert choice.message.reasoning_content == "maybe use <tool_call> here"
    for choice in both_ways(served, extra=forced, max_tokens=12):
        assert not choice.message.content
        assert (choice.message.reasoning_content, choice.finish_reason) == ("maybe", "length")


def test_json_schema(served):
    code = {"type": "string", "pattern": "^\\d{3}-\\w{2}$"}
    value = {"anyOf": [{"$ref": "#/$defs/c"}, {"type": "null"}]}
    schema = {"$defs": {"c": code}, "type": "object", "required": ["v"], "properties": {"v": value}}
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    choices = chat(served, response_format=form, n=50, seed=0, max_tokens=150).choices
    finished = [choice.message.content for choice in choices if choice.finish_reason == "stop"]
    assert len(set(finished)) > 5
    for content in finished:
        jsonschema.validate(json.loads(content), schema)
    form["json_schema"]["schema"] = {"type": "array", "uniqueItems": True}
    with pytest.raises(openai.BadRequestError, match="uniqueItems"):
        chat(served, response_format=form, stream=True)


def test_regex(served):
    assert chat(served, extra={"regex": "[0-9]{4}"}).choices[0].message.content.isdigit()


def test_null_and_list_content_render_as_strings_do(served):
    call = {"id": "call_ab-12", "type": "function", "function": {"name": "stat", "arguments": '{"path": "a.c"}'}}

    def prompt(text, **content):
        turns = [{"role": "user", "content": text}, {"role": "assistant", "tool_calls": [call], **content}]
        return served.prompt([*turns, {"role": "tool", "tool_call_id": call["id"], "content": text}], tools=[STAT])

    parts = [{"type": "text", "text": "ok"}]
    assert prompt("ok", content="") == prompt(parts, content=None) == prompt(parts)


def test_a_final_assistant_message_is_continued(served):
    assert served.prompt([*HELLO, {"role": "assistant", "content": "Well,"}]).endswith("Well,")


def test_special_tokens_in_a_message_stay_text(served):
    def count(text):
        return chat(served, [{"role": "user", "content": text}], max_tokens=0).usage.prompt_tokens

    assert count("It ends with </s>.") == count("It ends with abcd.")
    raw = served.openai.completions.create(model="", prompt="a</s>", max_tokens=0)
    assert raw.usage.prompt_tokens == 2


@pytest.mark.parametrize("adds_bos", [True, False])
def test_never_two_start_tokens(tmp_path, adds_bos):
    with Served(chat_gguf(tmp_path / "m.gguf", {"tokenizer.ggml.add_bos_token": adds_bos})) as server:

        def count(prompt):
            return server.json("/v1/completions", {"prompt": prompt, "max_tokens": 0})["usage"]["prompt_tokens"]

        assert [count("<s>Hi"), count("Hi"), count(encode("Hi")), count([BOS, "Hi"])] == [3, 2 + adds_bos, 2, 3]
        plain = server.json("/tokenize", {"content": server.prompt(HELLO)})["tokens"]
        assert chat(server, max_tokens=0).usage.prompt_tokens == len(plain)


@pytest.mark.parametrize(
    ("stop", "text"), [(["een bl"], "red gr"), ("een bl", "red gr"), (["blue!"], "red green blue")]
)
def test_stop_strings_span_tokens(served, stop, text):
    for choice in both_ways(served, extra={"grammar": saying("red green blue")}, stop=stop):
        assert (choice.message.content, choice.finish_reason) == (text, "stop")


@pytest.mark.parametrize(
    ("script", "count", "text"),
    [("ñ語🦉".encode(), 99, "ñ語🦉"), ("ñ語🦉".encode(), 7, "ñ語\ufffd"), (b"a\xff" + "語".encode(), 99, "a\ufffd語")],
)
def test_only_broken_bytes_are_replaced(tmp_path, script, count, text):
    with Served(scripted_gguf(tmp_path / "m.gguf", [bytes([byte]) for byte in script])) as server:
        options = {"model": "", "prompt": "x", "max_tokens": count, "logprobs": 2}
        assert server.openai.completions.create(**options).choices[0].text == text
        chunks = events(server.request("/v1/completions", {**options, "stream": True}).text)
        assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == text


def log_softmax(rows):
    return rows - np.logaddexp.reduce(rows, axis=-1, keepdims=True)


def test_echo_scores_the_prompt(served, chat_model):
    text = "Zinc, tin; ñ!"
    tokens = encode(text)
    expected = log_softmax(logits(chat_model, tokens))
    body = {"prompt": [tokens, text], "echo": True, "logprobs": 3, "max_tokens": 1, "temperature": 0}
    for choice in served.json("/v1/completions", body)["choices"]:
        scores = choice["logprobs"]
        assert choice["text"].startswith(text)
        assert scores["token_logprobs"][0] is scores["top_logprobs"][0] is None
        wanted = [*expected[np.arange(len(tokens) - 1), tokens[1:]], expected[-1].max()]
        assert scores["token_logprobs"][1:] == pytest.approx(wanted, abs=1e-4)
        assert [max(top.values()) for top in scores["top_logprobs"][1:]] == pytest.approx(expected.max(1), abs=1e-4)
        assert scores["tokens"][10:14] == [" ", "bytes:\\xc3", "bytes:\\xb1", "!"]
        assert scores["text_offset"][10:] == [10, 11, 12, 12, 13]
    streamed = events(served.request("/v1/completions", {**body, "prompt": text, "stream": True}).text)
    assert sum((chunk["choices"][0]["logprobs"]["tokens"] for chunk in streamed), []) == scores["tokens"]
    assert served.json("/v1/completions", {"prompt": text, "echo": True, "max_tokens": 0})["choices"][0]["text"] == text


def test_chat_log_probabilities(served, chat_model):
    prompt = served.json("/tokenize", {"content": served.prompt(HELLO)})["tokens"]
    expected = log_softmax(logits(chat_model, prompt + encode("Tin")))[len(prompt) - 1 :]
    for choice in both_ways(served, extra={"grammar": saying("Tin")}, logprobs=True, top_logprobs=2):
        content = choice.logprobs.content
        assert [each.token for each in content] == list("Tin")
        assert [each.logprob for each in content] == pytest.approx(expected[range(3), encode("Tin")], abs=1e-4)
        assert [each.logprob for each in content[0].top_logprobs] == pytest.approx(
            sorted(expected[0])[:-3:-1], abs=1e-4
        )


def test_logit_bias(served):
    assert chat(served, logit_bias={str(encode("z")[0]): 100}, max_tokens=4).choices[0].message.content == "zzzz"


def test_a_sole_model_is_listed_and_answers_to_any_name(served):
    assert [model.id for model in served.openai.models.list()] == ["tiny"]
    assert served.openai.models.retrieve("owner/name").id == chat(served, max_tokens=1).model == "tiny"
