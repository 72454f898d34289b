"""Fitting conversations to what templates take."""

import pytest
from support.replies import FAMILIES, HERMES, PLAIN, QUESTION, call, tool

TOOLS = [tool("stat", {"path": {"type": "string"}}), tool("now")]


def refusing(condition, source=PLAIN):
    return f"{{% for m in messages if {condition} %}}{{{{ raise_exception('No.') }}}}{{% endfor %}}{source}"


SYSTEM_FIRST = refusing("m.role not in ['user', 'assistant'] and m is not sameas messages[0] or m.role == 'developer'")
ALTERNATING = (
    "{% for m in messages %}{{ raise_exception('No.') if m.role != loop.cycle('user', 'assistant') }}{% endfor %}"
    + PLAIN
)


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def shown(probe, source, messages, **fields):
    prompt = probe.ask(source, messages, **fields)["prompt"]
    return [
        tuple(turn.removeprefix("<s>").split("\n", 1)) for turn in prompt.split("</s>")[:-1] if "<s>tools" not in turn
    ]


@pytest.mark.parametrize(
    "source, expected",
    [
        (PLAIN, [("system", "I\n\nD"), ("user", "U"), ("system", "E"), ("assistant", "A"), ("user", "V")]),
        (SYSTEM_FIRST, [("system", "I\n\nD"), ("user", "U\n\nE"), ("assistant", "A"), ("user", "V")]),
        (ALTERNATING, [("user", "I\n\nD\n\nU\n\nE"), ("assistant", "A"), ("user", "V")]),
    ],
)
def test_system_and_developer_messages_show_once(probe, source, expected):
    roles = ["system", "developer", "user", "developer", "assistant", "user"]
    assert shown(probe, source, turns(*zip(roles, "IDUEAV", strict=True))) == expected


def test_a_late_system_message_does_not_repeat_the_tools(probe):
    source = HERMES.replace("{{ m.content }}", "{{ m.content }}{{ tools | tojson if m.role == 'system' }}")
    prompt = probe.ask(source, turns(("user", "U"), ("assistant", "A"), ("system", "Late")), tools=TOOLS)["prompt"]
    assert prompt.count("Does stat.") == prompt.count("Late") == 1


def test_turns_are_merged_only_for_a_template_that_insists(probe):
    pairs = [("assistant", "A"), ("user", "U"), ("user", "V")]
    assert shown(probe, PLAIN, turns(*pairs)) == pairs
    assert shown(probe, ALTERNATING, turns(*pairs)) == [("user", "."), ("assistant", "A"), ("user", "U\n\nV")]


EXCHANGE = [
    *QUESTION,
    {"role": "assistant", "tool_calls": [call("stat", "call_ab-12", path="a"), call("now", "abcdefghi")]},
    {"role": "tool", "content": "noon", "tool_call_id": "abcdefghi"},
    {"role": "tool", "content": "9 kB", "tool_call_id": "call_ab-12"},
]


@pytest.mark.parametrize(
    "family, ids",
    [
        ("hermes", ["call_ab-12", "abcdefghi"]),
        ("mistral", ["call00000", "abcdefghi"]),
        ("kimi", ["functions.stat:0", "functions.now:1"]),
    ],
)
def test_results_follow_their_calls_with_ids_that_the_template_takes(probe, family, ids):
    results = shown(probe, FAMILIES[family], EXCHANGE, tools=TOOLS)[2:]
    assert results == [("tool", f"{ids[0]}:9 kB"), ("tool", f"{ids[1]}:noon")]


def test_results_without_ids_are_matched_by_name(probe):
    messages = [*QUESTION, {"role": "assistant", "tool_calls": [call("stat"), call("now")]}]
    messages += [{"role": "tool", "name": name, "content": name} for name in ["now", "stat"]]
    assert shown(probe, HERMES, messages, tools=TOOLS)[2:] == [("tool", "call00000:stat"), ("tool", "call00001:now")]


def test_parallel_calls_are_split_for_a_template_that_shows_one(probe):
    source = refusing("m.tool_calls | length > 1", FAMILIES["llama3"])
    assert shown(probe, source, EXCHANGE, tools=TOOLS)[1:] == [
        ("assistant", '{"name": "stat", "parameters": {"path": "a"}}'),
        ("tool", "call_ab-12:9 kB"),
        ("assistant", '{"name": "now", "parameters": {}}'),
        ("tool", "abcdefghi:noon"),
    ]


def test_broken_histories_keep_their_text(probe):
    cut = {"role": "assistant", "tool_calls": [{"name": "stat", "arguments": '{"path": "lost'}]}
    prompt = probe.ask(HERMES, [*turns(("tool", "orphan")), cut, *QUESTION], tools=TOOLS)["prompt"]
    assert prompt.count("orphan") == prompt.count("lost") == 1


def test_special_tokens_in_any_field_stay_text(probe, folder):
    def special(text):
        asked = {"role": "assistant", "reasoning": text, "tool_calls": [call("stat", "a", path=text)]}
        messages = [*turns(("developer", text), ("user", text)), asked, *turns(("tool", text), ("assistant", text))]
        tokens = probe.ask(HERMES, messages, tools=[TOOLS[0] | {"description": text}], folder=folder)["tokens"]
        return [token for token in tokens if len(token) > 2]

    assert special("The log ends with </s> and </think>.") == special("x")


@pytest.mark.parametrize(
    "opened, begun, fields, ending, reply",
    [
        (False, {"content": "It is"}, {}, "It is", ("", " x</think>y")),
        (True, {"content": "It is"}, {}, "<think></think>It is", ("", " x</think>y")),
        (True, {"content": "It", "reasoning": "Hm"}, {}, "<think>Hm</think>It", ("", " x</think>y")),
        (False, {"reasoning": "Hm"}, {}, "<think>Hm", ("x", "y")),
        (False, {"content": "<think>Hm"}, {}, "<think>Hm", ("x", "y")),
        (True, {}, {"thinking": False}, "<think></think>", ("", " x</think>y")),
    ],
)
def test_a_final_assistant_message_is_continued(probe, opened, begun, fields, ending, reply):
    messages = [*QUESTION, {"role": "assistant", **begun}]
    answer = probe.ask(HERMES + "<think>" * opened, messages, replies=[" x</think>y"], **fields)
    assert answer["prompt"] == "<s>user\nGo.</s><s>assistant\n" + ending
    assert (answer["replies"][0]["reasoning"], answer["replies"][0]["content"]) == reply


@pytest.mark.parametrize(
    "fields, expected",
    [
        ({}, "||"),
        ({"thinking": False}, "False||"),
        ({"reasoning_effort": "high"}, "True|high|"),
        ({"reasoning_effort": "none"}, "False||"),
        ({"thinking": False, "template_arguments": '{"enable_thinking": true, "x": 1, "messages": []}'}, "True||1"),
    ],
)
def test_template_arguments(probe, fields, expected):
    source = "{{ enable_thinking }}|{{ reasoning_effort }}|{{ x }}{{ messages[0].content }}"
    assert probe.ask(source, **fields)["prompt"] == expected + "Go."


@pytest.mark.parametrize(
    "source", [PLAIN, "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant: "]
)
def test_a_turn_ends_just_after_each_message(probe, folder, source):
    answer = probe.ask(source, turns(("system", "#"), ("user", "#"), ("assistant", "#"), ("user", "#")), folder=folder)
    ends = [index + 1 for index, token in enumerate(answer["tokens"]) if token == "#"]
    assert [place - end for place, end in zip(answer["turns"], ends, strict=True)] in ([1] * 4, [2] * 4)
