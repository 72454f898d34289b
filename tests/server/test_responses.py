"""The Responses API, through OpenAI's client."""

import json

import jsonschema
import openai
import pytest
from server.models import CHOICE, PATHS, SCHEMA, STAT, THOUGHT, calls
from support.serving import Served, saying

TOOL = {"type": "function", "name": "stat", "description": "About a file", "parameters": SCHEMA, "strict": False}


def both_ways(server, **options):
    options = {"model": "any", "input": "Hello", "store": False, **options}
    yield server.openai.responses.create(**options)
    with server.openai.responses.stream(**options) as stream:
        seen = list(stream)
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    final = seen[-1].response
    done = [event.item for event in seen if event.type == "response.output_item.done"]
    assert [(item.id, item.status) for item in done] == [(item.id, item.status) for item in final.output]
    for item in final.output:
        text = "".join(event.delta for event in seen if event.type.endswith(".delta") and event.item_id == item.id)
        assert text == (getattr(item, "arguments", "") or getattr(item, "input", "") or item.content[0].text)
    yield final


def count(server, **options):
    return server.openai.responses.input_tokens.count(model="any", **options).input_tokens


def test_reasoning_then_text(served):
    for response in both_ways(served, reasoning={"effort": "low"}, extra_body={"grammar": saying(THOUGHT)}):
        assert [item.type for item in response.output] == ["reasoning", "message"]
        assert (response.status, response.output_text) == ("completed", "Done.")
        assert 0 < response.usage.output_tokens_details.reasoning_tokens < response.usage.output_tokens


def test_the_order_of_events(served):
    stream = served.openai.responses.create(model="", input="Hi", stream=True, extra_body={"grammar": saying("ab")})
    assert [event.type.removeprefix("response.") for event in stream] == [
        *["created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"],
        *["output_text.delta", "output_text.done", "content_part.done", "output_item.done", "completed"],
    ]


def test_calls_and_their_results(served):
    for response in both_ways(served, tools=[TOOL], extra_body={"grammar": saying(calls("stat", *PATHS))}):
        assert [json.loads(item.arguments) for item in response.output] == PATHS
    results = [{"type": "function_call_output", "call_id": item.call_id, "output": "ok"} for item in response.output]
    items = [{"role": "user", "content": [{"type": "input_text", "text": "Hello"}]}]
    items += [item.model_dump(exclude_none=True) for item in response.output] + results
    made = [{"id": item.call_id, "function": {"name": "stat", "arguments": item.arguments}} for item in response.output]
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "tool_calls": made}]
    messages += [{"role": "tool", "tool_call_id": item.call_id, "content": "ok"} for item in response.output]
    chat = served.json("/v1/chat/completions", {"messages": messages, "tools": [STAT], "max_tokens": 0})
    assert count(served, input=items, tools=[TOOL]) == chat["usage"]["prompt_tokens"]


def test_a_custom_tool_takes_free_text(served):
    forced = {"grammar": saying(calls("patch", {"input": "*** a\n"}))}
    for response in both_ways(served, tools=[{"type": "custom", "name": "patch"}], extra_body=forced):
        assert [(item.type, item.input) for item in response.output] == [("custom_tool_call", "*** a\n")]


def test_format_and_limit(served):
    for response in both_ways(served, text={"format": {"type": "json_schema", "name": "x", "schema": CHOICE}}):
        jsonschema.validate(json.loads(response.output_text), CHOICE)
    for response in both_ways(served, max_output_tokens=3, extra_body={"grammar": saying("abcdef")}):
        assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
        assert response.output_text == "abc"


def test_developer_messages_reach_a_template_without_a_system_role(chat_model):
    refusing = "{% if message.role not in ['user', 'assistant'] %}{{ raise_exception('no such role') }}{% endif %}"
    template = "{% for message in messages %}" + refusing + "<s>{{ message.content }}</s>{% endfor %}"
    items = [{"role": role, "content": role * 30} for role in ("developer", "user", "developer")]
    with Served(chat_model, "--chat-template", template) as server:
        response = server.openai.responses.create(model="", instructions="i" * 500, input=items, max_output_tokens=1)
    assert 0 <= response.usage.input_tokens - (500 + 270 + 120 + 270) < 100


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tools": [{"type": "web_search"}]}, "--ignore-unknown-tools"),
        ({"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}]}, "input_image"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
    ],
)
def test_what_cannot_be_honoured_is_refused(served, options, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        served.openai.responses.create(**{"model": "", "input": "Hi", **options})


def test_unknown_tools_can_be_left_out(chat_model):
    with Served(chat_model, "--ignore-unknown-tools") as server:
        assert count(server, input="Hi", tools=[TOOL, {"type": "web_search"}]) == count(
            server, input="Hi", tools=[TOOL]
        )
