"""Answers of a given form: what a random model writes must be valid, and what is valid must be possible."""

import itertools
import json
import random
import re

import jsonschema
import pytest
from cli.tiny_models import TEMPLATE, random_gguf
from support.program import inferrel, refusal
from support.replies import FAMILIES, HERMES, PLAIN, QUESTION, tool

CODE = {
    "$defs": {"c": {"type": "string", "pattern": "^\\d{3}-\\w{2}$"}},
    "type": "object",
    "required": ["v"],
    "properties": {"v": {"anyOf": [{"$ref": "#/$defs/c"}, {"type": "null"}]}},
}
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def shape(kind, **properties):
    return {"type": "object", "properties": {"kind": {"const": kind}, **properties}, "required": ["kind"]}


# Each schema, with values that it must be possible to write.
SCHEMAS = [
    (CODE, [{"v": "123-a_"}, {"v": None}]),
    ({}, [{"a": [1, -2.5e-07, "\U0001f989\n\\", None]}, "", True]),
    ({"properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}, [{}, {"kids": [{"kids": [{}, {}]}]}]),
    ({"$defs": {"a b/c": INTEGER}, "$ref": "#/$defs/a%20b~1c", "minimum": 3, "exclusiveMaximum": 6.5}, [3, 6]),
    ({"type": "integer", "minimum": -9007199254740991, "maximum": 1e300}, [-5, 2**52]),
    ({"type": "number", "exclusiveMinimum": 0, "maximum": 1.25}, [0.0001, 1, 1.25]),
    ({"type": "number", "maximum": -0.5}, [-0.5, -1000]),
    ({"type": ["string", "null"], "minLength": 2, "maxLength": 3}, ['"\n', "語語語", None]),
    ({"type": "string", "minLength": 1, "maxLength": 50000}, ["a" * 3000]),
    ({"type": "string", "pattern": "\\S"}, [' "a"\n']),
    ({"type": "string", "pattern": '^(a|\\\\"|[^\\s0-9a-z]{2})\\.?$|^x'}, ['\\".', "--", "xyz"]),
    ({"type": "string", "pattern": "^id-[a-z]+$", "minLength": 5, "maxLength": 6}, ["id-ab", "id-abc"]),
    ({"type": "string", "format": "date"}, ["2024-02-29", "1999-12-31"]),
    ({"type": "string", "format": "uuid"}, ["123e4567-e89b-12d3-a456-426614174000"]),
    ({"type": "string", "format": "ipv4"}, ["192.0.2.255"]),
    ({"type": "string", "format": "ipv6"}, ["::1", "2001:db8::8a2e:370:7334", "1:2:3:4:5:6:7:8"]),
    ({"type": "string", "format": "duration"}, ["P3DT4H", "PT90S", "P2W"]),
    ({"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083}, ["https://example.org/a%20b?c=1#d"]),
    ({"type": "string", "format": "email"}, ["a.b@example.org"]),
    ({"enum": ["a\n", 1, None, [1, {"k": True}], {}]}, ["a\n", 1, None, [1, {"k": True}], {}]),
    ({"type": "integer", "enum": [1, "a", 5, 9], "maximum": 5}, [1, 5]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1, 2], [1, 2, 3]]),
    ({"type": "array", "items": {"const": 0}, "maxItems": 1000}, [[], [0] * 300]),
    ({"type": "array", "prefixItems": [INTEGER, STRING], "items": False, "minItems": 1}, [[1], [1, "a"]]),
    ({"properties": {"a": INTEGER, "b": False, "c": INTEGER, "d": INTEGER}}, [{}, {"d": 1}, {"a": 1, "d": 2}]),
    ({"properties": {"a": INTEGER}, "required": ["b"], "additionalProperties": STRING}, [{"b": "", "ab": "", "c": ""}]),
    ({"type": "object", "additionalProperties": INTEGER, "minProperties": 1, "maxProperties": 2}, [{"é": 1, "": 2}]),
    ({"type": "object", "propertyNames": {"enum": ["x", "y"]}, "additionalProperties": INTEGER}, [{"y": 1}]),
    ({"type": "object", "patternProperties": {"^n\\d$": INTEGER}}, [{"n1": 1}]),
    (
        {"allOf": [shape("a", n=INTEGER), {"properties": {"n": {"minimum": 8}}, "required": ["n"]}]},
        [{"kind": "a", "n": 8}],
    ),
    ({"oneOf": [shape("a", n=INTEGER), shape("b"), STRING]}, [{"kind": "a", "n": 1}, {"kind": "b"}, "c"]),
]


def allowed(probe, form, texts, source=PLAIN, *arguments, **fields):
    return [reply["allowed"] for reply in probe.ask(source, *arguments, form=form, replies=texts, **fields)["replies"]]


@pytest.mark.parametrize("schema, values", SCHEMAS)
def test_schemas(probe, folder, schema, values):
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker())
    texts = [json.dumps(value, ensure_ascii=False, indent=indent) for value in values for indent in [None, 2]]
    assert all(validator.is_valid(value) for value in values)
    assert allowed(probe, ("json_schema", schema), texts) == [True] * len(texts)
    samples = probe.ask(PLAIN, form=("json_schema", schema), folder=folder, samples=20)["samples"]
    assert len(samples) >= 10
    for reply in samples:
        validator.validate(json.loads(reply["content"]))


@pytest.mark.parametrize(
    "source, thought",
    [
        (HERMES, "<think>{not JSON}</think>\n\n"),
        (HERMES + "<think>\n", "{not JSON}\n</think>"),
        (
            FAMILIES["harmony"],
            "<|channel|>analysis<|message|>{not JSON}<|end|><|start|>assistant<|channel|>final<|message|>",
        ),
    ],
)
def test_reasoning_is_free_before_a_constrained_answer(probe, folder, source, thought):
    answer = probe.ask(source, form=("json_schema", CODE), replies=[thought + '{"v": null}', thought + "{}", thought])
    assert [reply["allowed"] for reply in answer["replies"]] == [True, False, False]
    assert (answer["replies"][0]["reasoning"], answer["replies"][0]["content"]) == ("{not JSON}", '{"v": null}')
    samples = probe.ask(source, form=("json_schema", CODE), folder=folder, samples=50)["samples"]
    assert len(samples) >= 10
    for reply in samples:
        jsonschema.validate(json.loads(reply["content"]), CODE)


def test_a_form_beside_tools_allows_either(probe):
    texts = ['{"a": "<tool_call>{\\"name"}', '<tool_call>{"name": "now", "arguments": {}}</tool_call>', "Hi.", "[]"]
    replies = probe.ask(HERMES, form=("json_object", ""), tools=[tool("now")], replies=texts)["replies"]
    assert [reply["allowed"] for reply in replies] == [True, True, False, False]
    assert (replies[0]["content"], replies[1]["calls"]) == (texts[0], [["now", "{}"]])


def test_a_form_goes_on_from_a_begun_answer(probe):
    def begun(text):
        return [*QUESTION, {"role": "assistant", "content": text}]

    assert allowed(probe, ("json_schema", CODE), ["null}", '{"v": null}'], HERMES, begun('{"v": ')) == [True, False]
    assert "final assistant message" in probe.attempt(HERMES, begun("Sure"), form=("json_schema", CODE))["error"]


@pytest.mark.parametrize(
    "pattern", ["(yes|no)!?", "^[A-Z][a-z\\-é]{1,200}?\\.$", "(?:\\d+\\.){2}x{2,}|\\u8a9e{", '[^a]"\\n.']
)
def test_regular_expressions(probe, folder, pattern):
    samples = probe.ask(PLAIN, form=("regex", pattern), folder=folder, samples=20)["samples"]
    assert len(samples) >= 10
    assert all(re.fullmatch(pattern, reply["content"]) for reply in samples)


def random_expression(chance, depth):
    """The same language as a regular expression and in GBNF."""
    if depth == 0:
        strings = [(text, f'"{text}"') for text in ["a", "é", "aé"]]
        return chance.choice(strings * 2 + [(text, text) for text in ["[aé]", "[^a]", "[a]*", "[é]*", "[a]?", "[é]+"]])
    parts = [random_expression(chance, chance.randrange(depth)) for _ in range(chance.randint(1, 3))]
    joiner = chance.choice(["", "", "|"])
    count = chance.choice(["", "?", "?", "*", "+", "{2}", "{0,2}", "{1,2}", "{2,}", "{1,200}"])
    return (
        f"({joiner.join(part[0] for part in parts)}){count}",
        f"({f'{joiner} '.join(part[1] for part in parts)}){count}",
    )


@pytest.mark.parametrize(
    "pattern, text",
    [("(ab*)?", "b"), ("c|a|ab?", "cb"), ("a{1,200}|b", "ab"), ("(a{1,200}b)*", "a"), ("(ab*|c){2,}", "cbc")],
)
def test_expressions_that_xgrammar_alone_gets_wrong(probe, pattern, text):
    assert allowed(probe, ("regex", pattern), [text]) == [False]
    assert allowed(probe, ("json_schema", STRING | {"pattern": f"^({pattern})$"}), [f'"{text}"']) == [False]


def test_random_expressions_allow_what_python_matches(probe):
    chance = random.Random(0)
    texts = ["".join(letters) for size in range(5) for letters in itertools.product("aé", repeat=size)]
    for _ in range(60):
        pattern, grammar = random_expression(chance, 3)
        expected = [re.fullmatch(pattern, text) is not None for text in texts]
        assert allowed(probe, ("regex", pattern), texts) == expected, pattern
        assert allowed(probe, ("gbnf", f"root ::= {grammar}"), texts) == expected, grammar


@pytest.mark.parametrize("kind", ["integer", "number"])
def test_numbers_keep_to_their_bounds(probe, kind):
    chance = random.Random(0)
    values = [-1000, -19, -10, -9.99, -1.5, -1, -0.25, 0, 0.001, 0.5, 1, 1.25, 1.3, 9, 10, 10.5, 19, 99, 100, 1234]
    for _ in range(15):
        low, high = sorted(chance.sample(values, 2))
        bounds = [
            (chance.choice(["minimum", "exclusiveMinimum"]), low - 2),
            (chance.choice(["maximum", "exclusiveMaximum"]), high),
        ]
        schema = {"type": kind, **dict(chance.sample(bounds, chance.randint(0, 2)))}
        numbers = [*values, low - 2]
        expected = [jsonschema.Draft202012Validator(schema).is_valid(number) for number in numbers]
        texts = [*map(str, numbers), "01", "1.", ".5", "-", "1e", "00"]
        assert allowed(probe, ("json_schema", schema), texts) == expected + [False] * 6, schema


def test_gbnf(probe):
    grammar = '\ufeff# Sums.\r\nroot ::= term (\r\n "+" term)* "=" .\r\n'
    grammar += 'term ::= [0-9]{1,2} | "(" a-word ")"\r\na-word ::= [^)]+\r\n'
    assert allowed(probe, ("gbnf", grammar), ["1+(é)+22=語", "123=a", "1="]) == [True, False, False]


@pytest.mark.parametrize(
    "grammar, good, bad",
    [
        ('root ::= "a" ws "b" ws\nws ::= | " " |\n  "\\n" [ \\t]{0, 2} |\nunused ::=', ["ab", "a\n\t b "], ["a  b"]),
        (r'root ::= "\[" [\]\x41-C\\-]+ "\x41b\u00e9\U0001F989#"', ["[]B\\-Abé🦉#"], ["[DAbé🦉#"]),
        (r'root ::= [^"\x00-\x1Fぁ-ゟ]{2,} [ぁ-ゟ]', ["é語ぁ", "🦉アaゟ"], ["aぁぁ", "a\nぁ", "abア", "aぁ"]),
        ('root ::= "a"{2}* ("b" | )? "c"{0}', ["", "aaaab"], ["aaa", "c"]),
        (
            'root ::= 1st. true Regex ("x")\n1st ::= "a"\ntrue ::= "b"\nRegex ::= "c"\ntrue ::= "d"',
            ["a.dcx"],
            ["a.bcx"],
        ),
        ('root ::= root "+" [0-9] | [0-9] # Left recursion.', ["1+2+3"], ["1+"]),
    ],
)
def test_gbnf_as_llama_cpp_writes_it(probe, grammar, good, bad):
    assert allowed(probe, ("gbnf", grammar), good + bad) == [True] * len(good) + [False] * len(bad)


def test_gbnf_covers_reasoning_only_if_it_spells_its_markup(probe):
    texts = ["<think>a</think>b", "<think>c</think>b", "b"]
    assert allowed(probe, ("gbnf", 'root ::= "b"'), texts, HERMES) == [True, True, True]
    assert allowed(probe, ("gbnf", 'root ::= "<think>a</think>b"'), texts, HERMES) == [True, False, False]


def chain(count, link):
    return {
        "$defs": {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(count)} | {str(count): {}},
        "$ref": "#/$defs/0",
    }


@pytest.mark.parametrize(
    "kind, text, message",
    [
        ("json_schema", {"properties": {"a": {"not": STRING}}}, '"not"'),
        ("json_schema", {"if": STRING, "then": {"minLength": 1}}, '"if"'),
        ("json_schema", {"type": "array", "uniqueItems": True}, '"uniqueItems"'),
        ("json_schema", {"type": "array", "contains": STRING}, '"contains"'),
        ("json_schema", {"type": "integer", "multipleOf": 3}, '"multipleOf"'),
        ("json_schema", {"dependentRequired": {"a": ["b"]}}, '"dependentRequired"'),
        ("json_schema", {"oneOf": [INTEGER, {"type": "number"}]}, '"oneOf"'),
        ("json_schema", {"type": "string", "pattern": "(?=a)b"}, '"pattern"'),
        ("json_schema", {"type": "string", "pattern": "^a+b+$", "maxLength": 3}, '"maxLength"'),
        ("json_schema", {"type": "text"}, '"type"'),
        ("json_schema", {"type": "string", "maxLength": "3"}, '"maxLength"'),
        ("json_schema", {"$ref": "other.json"}, '"$ref"'),
        ("json_schema", {"$ref": "#"}, '"$ref"'),
        ("json_schema", {"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no value fits"),
        ("json_schema", chain(30, lambda next: {"anyOf": [next, next]}), "too many combinations"),
        ("json_schema", '{"items":' * 101 + "{}" + "}" * 101, "nested more than 100"),
        ("json_schema", {"description": "a" * 600_000}, "512 KiB"),
        ("json_schema", "{", "not JSON"),
        ("regex", "(a)\\1", "\\1"),
        ("regex", "a^b", "anchor"),
        ("regex", "((a{99}){99}){99}", "repeats"),
        ("regex", "(" * 99, "nested"),
        ("gbnf", "\nroot ::= missing", "line 2"),
        ("gbnf", 'root ::= ("a"\nb ::= "b"', "line 2: a '(' is not closed"),
        ("gbnf", 'root ::= "a', "not closed"),
        ("gbnf", 'root ::= "a")', "must start with its name"),
        ("gbnf", "root ::= []", "no characters"),
        ("gbnf", "root ::= [\\d]", "escape"),
        ("gbnf", 'root ::= "\\x4"', "digits"),
        ("gbnf", 'root ::= "a"{3,2}', "wrong order"),
        ("gbnf", "root ::= <think>", "token cannot be named"),
        ("gbnf", "root ::= " + "(" * 99, "nested"),
        ("gbnf", 'start ::= "a"', '"root"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(probe, kind, text, message):
    assert message in probe.attempt(PLAIN, form=(kind, text))["error"]


def test_the_cache_of_grammars_is_bounded(probe):
    sizes = [probe.ask(PLAIN, form=("gbnf", f'root ::= "{n:03}"'))["cached_bytes"] for n in [*range(80), 79]]
    assert sizes[-1] == sizes[-2] == sizes[-10] > 0


def test_run_takes_a_form(tmp_path):
    model = random_gguf(tmp_path / "model.gguf", {"tokenizer.chat_template": TEMPLATE})
    path = tmp_path / "schema.json"
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(CODE, indent=1).replace("\n", "\r\n").encode())
    for flags in [["--temp", 0], ["--top-k", 0, "--top-p", 1, "--min-p", 0], ["--raw"]]:
        jsonschema.validate(json.loads(inferrel("run", model, "-p", "Hi", "--json-schema-file", path, *flags)), CODE)
    assert re.fullmatch("[ab]{3}\n", inferrel("run", model, "-p", "Hi", "--regex", "[ab]{3}"))
    assert inferrel("run", model, "-p", "Hi", "--grammar", 'root ::= "<think>Hm.</think>ñ語🦉"') == "ñ語🦉\n"
    assert '"not"' in refusal("run", model, "-p", "Hi", "-j", '{"not": {}}')
