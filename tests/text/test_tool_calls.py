"""Reading and enforcing tool calls and reasoning. The probe cuts every reply at every byte."""

import jsonschema
import pytest
from cli.tiny_models import scripted_gguf
from support.byte_tokenizer import SPELLINGS
from support.replies import FAMILIES, HERMES, PLAIN, QUESTION, call, calls_of, template, tool
from support.serving import Served

TEXTS = {
    "code": "\t  n += 2;\r\n\n",
    "agent": "007",
    "flag": "true",
    "data": '{"k":1}',
    "html": "<b>é</b> \\d",
    "nil": "",
}
VALUES = {**TEXTS, "count": 7, "on": True, "tree": {"a": [1.5, None, False, "it's"], "b": {}}}
TYPES = {str: "string", int: "integer", bool: "boolean", dict: "object"}
TREE = {"type": "object", "properties": {"a": {"type": "array"}, "b": {"type": "object"}}}
EDIT = tool("edit", {key: {"type": TYPES[type(value)]} for key, value in VALUES.items()} | {"tree": TREE})
STAT = tool("stat", {"path": {"type": "string"}}, required=["path"])
TOOLS = [EDIT, STAT, tool("now")]
STATS = [call("stat", "call_ab-12", path="a.c"), call("stat", "call_ab-13", path="b.c")]
A_CALL = '<tool_call>\n{"name": "stat", "arguments": {"path": "a.c"}}\n</tool_call>'

every_family = pytest.mark.parametrize("family", FAMILIES)


def written(probe, family, calls, **message):
    """An assistant's turn, as the family's template writes it."""
    messages = [*QUESTION, {"role": "assistant", "tool_calls": calls, **message}]
    answer = probe.ask(FAMILIES[family], messages, tools=TOOLS)
    assert answer["format"] == family
    return answer["prompt"].split("<s>assistant\n")[1].removesuffix("</s>")


@every_family
def test_parallel_calls(probe, family):
    text = written(probe, family, [*STATS, call("now")], reasoning="Two files.")
    for choice in ["auto", "required"]:
        reply = probe.reply(FAMILIES[family], text, tools=TOOLS, choice=choice)
        assert calls_of(reply) == [("stat", {"path": "a.c"}), ("stat", {"path": "b.c"}), ("now", {})]
        assert (reply["content"], reply["reasoning"], reply["allowed"]) == ("", "Two files.", True)


@every_family
def test_arguments_are_exact_and_replay_the_same(probe, family):
    text = written(probe, family, [call("edit", "call_ab-12", **VALUES)])
    for choice in ["auto", "required"]:
        reply = probe.reply(FAMILIES[family], text, tools=TOOLS, choice=choice)
        assert calls_of(reply) == [("edit", VALUES)]
        assert reply["allowed"]
    assert written(probe, family, [{"id": "call_ab-12", "name": "edit", "arguments": reply["calls"][0][1]}]) == text


@every_family
def test_choices_are_enforced(probe, family):
    one, two = written(probe, family, STATS[:1]), written(probe, family, STATS)
    texts = [one, two, written(probe, family, [call("now")]), written(probe, family, [call("stat", file=1)]), "Hi."]

    def allowed(**fields):
        return [
            reply["allowed"] for reply in probe.ask(FAMILIES[family], tools=TOOLS, replies=texts, **fields)["replies"]
        ]

    assert allowed() == [True] * 5
    assert allowed(choice="required") == [True, True, True, False, False]
    assert allowed(choice="required", parallel_tool_calls=False) == [True, False, True, False, False]
    assert allowed(choice="named", chosen_tool="stat") == [True, False, False, False, False]
    assert len(probe.reply(FAMILIES[family], two, tools=TOOLS, parallel_tool_calls=False)["calls"]) == 1
    strict = probe.ask(FAMILIES[family], tools=[STAT | {"strict": True}], replies=[one, texts[3], "Hi."])["replies"]
    assert [reply["allowed"] for reply in strict] == [True, False, True]
    if family == "llama3":
        assert "Does stat." not in probe.ask(FAMILIES[family], tools=TOOLS, choice="none")["prompt"]
        return
    assert allowed(choice="none") == [False, False, False, False, True]
    assert not probe.reply(FAMILIES[family], one.replace("stat", "stab"), tools=TOOLS)["allowed"]


@every_family
def test_a_random_model_makes_valid_calls(probe, folder, family):
    properties = {
        "id": {"type": "string", "pattern": "^[a-c]{2}\\d$"},
        "note": {"type": "string", "maxLength": 4},
        "mode": {"enum": ["fast", 3, None]},
        "size": {"type": "integer", "minimum": -3, "maximum": 40},
        "rows": {
            "type": "array",
            "maxItems": 2,
            "items": {"properties": {"on": {"type": "boolean"}}, "required": ["on"]},
        },
    }
    strict = tool("set", properties, strict=True, required=["id", "rows"])
    fields = {"choice": "named", "chosen_tool": "set", "thinking": False, "folder": folder, "samples": 6}
    samples = probe.ask(FAMILIES[family], tools=[strict], **fields)["samples"]
    assert len(samples) == 6
    for reply in samples:
        [(name, arguments)] = calls_of(reply)
        assert (name, reply["content"]) == ("set", "")
        jsonschema.validate(arguments, {"properties": properties, "required": ["id", "rows"]})


@pytest.mark.parametrize("family", ["hermes", "qwen-xml", "gemma4", "lfm2", "minimax3"])
def test_sixty_odd_tools(probe, family):
    odd = {
        "bare": (None, {}),
        "long": (
            {"file": {"type": "object", "properties": {"text": {"type": "string", "maxLength": 50000}}}},
            {"file": {"text": 'a "b" <c>\n' * 30}},
        ),
        "filled": ({"all": {"type": "array", "items": {"type": "string", "pattern": "\\S"}}}, {"all": [' a "b"\n']}),
        "untyped": ({"what": {"description": "Anything."}}, {"what": {"k": [1]}}),
        "picky": ({"set": {"type": "array", "uniqueItems": True, "items": {"not": {}}}}, {"set": [1]}),
    }
    odd |= {f"tool_{n}": ({f"n{n}": {"type": "integer", "maximum": n}}, {f"n{n}": n}) for n in range(55)}
    tools = [tool(name, properties) for name, (properties, _) in odd.items()]
    texts = [written(probe, family, [call(name, **arguments)]) for name, (_, arguments) in odd.items()]
    for choice in ["auto", "required"]:
        replies = probe.ask(FAMILIES[family], tools=tools, choice=choice, replies=texts)["replies"]
        assert [calls_of(reply) for reply in replies] == [[(name, value)] for name, (_, value) in odd.items()]
        assert all(reply["allowed"] for reply in replies)


@pytest.mark.parametrize("opened", [False, True])
def test_reasoning_stays_apart(probe, opened):
    source = HERMES + "<think>\n" * opened

    def parts(text):
        reply = probe.reply(source, text, tools=TOOLS)
        return reply["reasoning"], reply["content"], reply["calls"]

    text = "<think>maybe use <tool_call> here</think>Done."
    assert parts(text) == ("maybe use <tool_call> here", "Done.", [])
    assert probe.reply(source, text, tools=TOOLS)["allowed"]
    assert parts("<think>\nhalf a </thin") == ("half a </thin", "", [])
    assert parts("a\n</think>\n\n b <think>c ")[:2] == (
        ("a", "b <think>c ") if opened else ("", "a\n</think>\n\n b <think>c ")
    )


@pytest.mark.parametrize(
    "family, text, content, calls",
    [
        ("hermes", f"Let me see.\n\n{A_CALL}\n", "Let me see.", ['{"path": "a.c"}']),
        ("hermes", " a < b <tool_call> c <tool_", " a < b <tool_call> c <tool_", []),
        ("hermes", 'Cut.\n<tool_call>\n{"na', "Cut.\n", []),
        ("hermes", A_CALL[:-19], "", ['{"path": "']),
        (
            "hermes",
            A_CALL.replace('"a.c"', "'a\n\\d\\x41', \"on\": True,"),
            "",
            ['{"path": "a\\n\\\\d\\u0041", "on": true}'],
        ),
        ("llama3", '{"name": "Ada", "parameters": {}}', '{"name": "Ada", "parameters": {}}', []),
        ("llama3", 'Say {"name": "now", "parameters": {}}', 'Say {"name": "now", "parameters": {}}', []),
        ("llama3", '<|python_tag|>{"type": "function", "name": "now", "parameters": {}}', "", ["{}"]),
        ("harmony", " to=functions.now<|channel|>commentary json<|message|>{}", "", ["{}"]),
        ("harmony", "<|channel|>final<|message|>Send to=functions.now.", "Send to=functions.now.", []),
        (
            "harmony",
            "<|channel|>commentary<|message|>On it.<|end|>"
            "<|start|>assistant to=functions.now<|channel|>commentary <|constrain|>json<|message|>{}",
            "On it.",
            ["{}"],
        ),
        (
            "qwen-xml",
            "<tool_call><function=stat><parameter=path>1</parameter><parameter=x>[1]</parameter><parameter=y>[a]</parameter></function></tool_call>",
            "",
            ['{"path":"1","x":[1],"y":"[a]"}'],
        ),
    ],
)
def test_unusual_replies(probe, family, text, content, calls):
    reply = probe.reply(FAMILIES[family], text, tools=TOOLS)
    assert (reply["content"], [arguments for _, arguments in reply["calls"]]) == (content, calls)


def test_nested_elements_take_their_types_from_the_schema(probe):
    row = {"properties": {"item": {"type": "string"}, "all": {"type": "array", "items": {"type": "string"}}}}
    tools = [tool("put", {"rows": {"type": "array", "items": {"$ref": "#/$defs/row"}}}, **{"$defs": {"row": row}})]
    arguments = {"rows": [{"item": "7", "all": ["true", " ", ""]}, {"all": []}, {}]}
    text = written(probe, "minimax3", [call("put", **arguments)])
    reply = probe.reply(FAMILIES["minimax3"], "</mm:think>" + text, tools=tools, choice="required")
    assert (calls_of(reply), reply["content"], reply["allowed"]) == ([("put", arguments)], "", True)


def test_a_call_may_end_with_an_end_token(tmp_path):
    """The model here would go on after the call, unless its closing tag ends the reply."""
    pieces = ["<|tools_prefix|>[", '{"now": {}}]', "<|tools_suffix|>", "more"]
    keys = {"tokenizer.chat_template": FAMILIES["apertus"], "context_length": 1000}
    keys["tokenizer.ggml.eot_token_id"] = len(SPELLINGS) + 2
    with Served(scripted_gguf(tmp_path / "m.gguf", [piece.encode() for piece in pieces], keys)) as server:
        tools = [{"type": "function", "function": {"name": "now"}}]
        answer = server.json("/v1/chat/completions", {"messages": QUESTION, "tools": tools, "max_tokens": 20})
    [choice] = answer["choices"]
    assert [each["function"] for each in choice["message"]["tool_calls"]] == [{"name": "now", "arguments": "{}"}]
    assert (choice["message"]["content"], answer["usage"]["completion_tokens"]) == (None, 3)


def test_markup_is_content_without_tools(probe):
    assert probe.reply(HERMES, A_CALL)["content"] == A_CALL


def test_stop_strings_end_content_alone(probe):
    reply = probe.reply(HERMES, f"<think>a.c</think>{A_CALL}x a.c y", tools=TOOLS, stop=["a.c"])
    assert (reply["reasoning"], reply["content"], reply["stop"], len(calls_of(reply))) == ("a.c", "x ", "a.c", 1)


@pytest.mark.parametrize("family", ["hermes", "qwen-xml", "gemma4", "minimax3"])
def test_long_replies(probe, family):
    """A parser that read its text again for each byte would not finish."""
    text = "<\n \\" * 25_000
    reply = probe.reply(FAMILIES[family], written(probe, family, [call("stat", path=text)], content=text), tools=TOOLS)
    assert (reply["content"], calls_of(reply), reply["allowed"]) == (text, [("stat", {"path": text})], True)


@pytest.mark.parametrize("source", [PLAIN, template("<weird>{{ name }}{{ arguments | tojson }}</weird>")])
def test_a_template_without_a_known_format_is_taught_one(probe, source):
    history = [*QUESTION, {"role": "assistant", "tool_calls": STATS[:1]}, {"role": "tool", "content": "9 kB"}]
    answer = probe.ask(source, history, tools=TOOLS, replies=[A_CALL])
    assert answer["format"] == "generic"
    assert answer["prompt"].count("Does stat.") == 1
    assert f"assistant\n{A_CALL}</s><s>user\n<tool_response>\n9 kB\n</tool_response></s>" in answer["prompt"]
    assert calls_of(answer["replies"][0]) == [("stat", {"path": "a.c"})]


def test_calls_are_written_for_a_template_that_leaves_them_out(probe, folder):
    history = [*QUESTION, {"role": "assistant", "tool_calls": [call("stat", path="a.c", on=True)]}]
    answer = probe.ask("List of tools: {{ tools | tojson }}" + PLAIN, history, tools=TOOLS, folder=folder)
    assert '<|tool_call_start|>[stat(path="a.c", on=True)]<|tool_call_end|>' in answer["prompt"]
    assert "<|tool_call_start|>" in answer["tokens"]


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"choice": "required"}, "no tools"),
        ({"choice": "named", "chosen_tool": "rm", "tools": TOOLS}, '"rm"'),
        ({"tools": [tool('a"b')]}, "cannot call a tool named"),
        ({"tools": [tool("")]}, "cannot call a tool named"),
        ({"tools": [{"name": "a", "parameters": "[]"}]}, 'tool "a"'),
        ({"tools": [tool("a", {"x": {"not": {}}}, strict=True)]}, '"not" in the parameters of tool "a"'),
        ({"messages": []}, "messages"),
    ],
)
def test_refusals(probe, fields, message):
    assert message in probe.attempt(HERMES, **fields)["error"]
