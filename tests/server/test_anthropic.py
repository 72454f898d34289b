"""The Messages API, through Anthropic's client."""

import json

import anthropic
import jsonschema
import pytest
from server.models import CHOICE, HELLO, PATHS, SCHEMA, STAT, THOUGHT, calls
from support.serving import saying

TOOL = {"name": "stat", "description": "About a file", "input_schema": SCHEMA}


def both_ways(server, forced=None, **options):
    options = {"model": "any", "messages": HELLO, "max_tokens": 500, **options}
    options["extra_body"] = {"grammar": saying(forced)} if forced else {}
    yield server.anthropic.messages.create(**options)
    with server.anthropic.messages.stream(**options) as stream:
        yield stream.get_final_message()


@pytest.mark.parametrize(
    ("options", "text", "reason", "sequence"),
    [
        ({}, "red green blue", "end_turn", None),
        ({"max_tokens": 3}, "red", "max_tokens", None),
        ({"stop_sequences": ["x", "een bl"]}, "red gr", "stop_sequence", "een bl"),
    ],
)
def test_stop_reasons(served, options, text, reason, sequence):
    for message in both_ways(served, "red green blue", **options):
        assert [block.text for block in message.content] == [text]
        assert (message.stop_reason, message.stop_sequence) == (reason, sequence)


def test_thinking(served):
    for message in both_ways(served, THOUGHT, thinking={"type": "enabled", "budget_tokens": 1024}):
        assert (message.content[0].thinking, message.content[1].text) == ("maybe use <tool_call> here", "Done.")


def test_calls_and_their_results(served):
    for message in both_ways(served, "Looking." + calls("stat", *PATHS), tools=[TOOL]):
        text, *uses = message.content
        assert (text.text, [use.input for use in uses], message.stop_reason) == ("Looking.", PATHS, "tool_use")
    ok = [{"type": "text", "text": "ok"}]
    results = [{"type": "tool_result", "tool_use_id": use.id, "content": ok} for use in uses]
    blocks = [block.model_dump(exclude_none=True) for block in message.content]
    turns = [*HELLO, {"role": "assistant", "content": blocks}, {"role": "user", "content": results + ok}]
    counted = served.anthropic.messages.count_tokens(model="any", messages=turns, tools=[TOOL], system="Be brief.")

    made = [{"id": use.id, "function": {"name": "stat", "arguments": use.input}} for use in uses]
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    messages += [{"role": "assistant", "content": "Looking.", "tool_calls": made}]
    messages += [{"role": "tool", "tool_call_id": use.id, "content": "ok"} for use in uses]
    body = {"messages": [*messages, {"role": "user", "content": "ok"}], "tools": [STAT], "max_tokens": 0}
    assert counted.input_tokens == served.json("/v1/chat/completions", body)["usage"]["prompt_tokens"]


def test_a_chosen_tool_and_a_format(served):
    choice = {"type": "tool", "name": "pick", "disable_parallel_tool_use": True}
    for message in both_ways(served, tools=[TOOL, {"name": "pick", "input_schema": CHOICE}], tool_choice=choice):
        jsonschema.validate(message.content[0].input, CHOICE)
    for message in both_ways(served, output_config={"format": {"type": "json_schema", "schema": CHOICE}}):
        jsonschema.validate(json.loads(message.content[0].text), CHOICE)


def test_a_changing_billing_block_does_not_defeat_the_cache(served):
    def usages(number):
        system = [
            {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2; cch={number};"},
            {"type": "text", "text": "You are careful. " * 40, "cache_control": {"type": "ephemeral"}},
        ]
        return [message.usage for message in both_ways(served, "ok", system=system)]

    first = usages(11111)[0]
    assert first.input_tokens > 600
    for usage in usages(22222):
        assert usage.input_tokens == 1
        assert usage.cache_read_input_tokens == first.input_tokens + first.cache_read_input_tokens - 1


def test_an_image_is_refused(served):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ""}}
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\].content\[0\].*image") as caught:
        next(both_ways(served, messages=[{"role": "user", "content": [image]}]))
    assert (caught.value.body["type"], caught.value.body["error"]["type"]) == ("error", "invalid_request_error")


def test_models(served):
    assert [model.display_name for model in served.anthropic.models.list()] == ["tiny"]
