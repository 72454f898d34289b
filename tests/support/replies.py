"""Talks to reply_probe, and has a small template for each family of tool calls."""

import json
import subprocess
import tempfile

from support.checkpoints import PROBES

CHOICES = ["auto", "none", "required", "named"]
FORMS = ["free", "json_object", "json_schema", "regex", "gbnf"]
QUESTION = [{"role": "user", "content": "Go."}]


class Probe:
    def __init__(self):
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [PROBES / "reply_probe"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.log, encoding="utf-8"
        )

    def close(self):
        """XGrammar's warnings would fill a server's log with its clients' schemas."""
        self.process.communicate()
        with self.log:
            self.log.seek(0)
            assert self.log.read(1000) == b""

    def attempt(self, template, messages=QUESTION, choice="auto", form=None, **fields):
        request = {"template": template, "messages": messages, "tool_choice": CHOICES.index(choice), **fields}
        if form:
            kind, text = form
            request |= {"form": FORMS.index(kind), "form_text": text if isinstance(text, str) else json.dumps(text)}
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def ask(self, *arguments, **fields):
        answer = self.attempt(*arguments, **fields)
        assert "error" not in answer, answer["error"]
        return answer

    def reply(self, template, text, *arguments, **fields):
        return self.ask(template, *arguments, replies=[text], **fields)["replies"][0]


def tool(name, properties=None, strict=False, **keywords):
    schema = {"type": "object", "properties": properties, **keywords}
    return {"name": name, "description": f"Does {name}.", "strict": strict} | (
        {} if properties is None else {"parameters": json.dumps(schema)}
    )


def call(name, id="", **arguments):
    return {"id": id, "name": name, "arguments": json.dumps(arguments)}


def calls_of(reply):
    return [(name, json.loads(arguments)) for name, arguments in reply["calls"]]


def template(one_call, before="", between="", after="", macros="", think=("<think>", "</think>"), prompt=""):
    """Turns between <s> and </s>. `one_call` has `id`, `name` and `arguments`."""
    return (
        macros + "{% if tools %}<s>tools\n{{ tools | tojson }}</s>{% endif %}"
        "{% for m in messages %}<s>{{ m.role }}\n"
        "{% if m.reasoning_content %}" + think[0] + "{{ m.reasoning_content }}" + think[1] + "{% endif %}"
        "{{ m.tool_call_id ~ ':' if m.tool_call_id }}{{ m.content }}"
        "{% if m.tool_calls %}" + before + "{% for c in m.tool_calls %}"
        "{% set id, name, arguments = c.id, c.function.name, c.function.arguments %}"
        + one_call
        + "{{ "
        + json.dumps(between)
        + " if not loop.last }}{% endfor %}"
        + after
        + "{% endif %}</s>{% endfor %}<s>assistant{{ '\n' }}"
        + prompt
    )


def each_argument(text):
    return (
        "{% for key, item in arguments.items() %}"
        "{% set value = item if item is string or item is boolean else item | tojson %}" + text + "{% endfor %}"
    )


OBJECT = """{"name": "{{ name }}", "arguments": {{ arguments | tojson }}}"""
GEMMA = """{% macro show(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }}\
{% for k, x in v | dictsort %}{{ k }}:{{ show(x) }}{{ ',' if not loop.last }}{% endfor %}}\
{% elif v is sequence %}[{% for x in v %}{{ show(x) }}{{ ',' if not loop.last }}{% endfor %}]\
{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"""
ELEMENTS = """{% set mark = ']<]minimax[>[' %}{% macro show(v) %}{% if v is string %}{{ v }}{% elif v is iterable %}\
{% for x in v %}{% set k = x if v is mapping else 'item' %}{{ mark }}<{{ k }}>{{ show(v[x] if v is mapping else x) }}\
{{ mark }}</{{ k }}>{% endfor %}{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"""
NINE = "{{ raise_exception('Ids have 9 letters and digits.') if id | length != 9 or not id.isalnum() }}"
DSML = (
    '<｜DSML｜invoke name="{{ name }}">\n'
    + each_argument(
        '<｜DSML｜parameter name="{{ key }}" string="{{ (item is string) | tojson }}">{{ value }}</｜DSML｜parameter>\n'
    )
    + "</｜DSML｜invoke>"
)
DEEPSEEK = {"before": "<｜tool▁calls▁begin｜>", "after": "<｜tool▁calls▁end｜>"}

FAMILIES = {
    "hermes": template(f"<tool_call>\n{OBJECT}\n</tool_call>", between="\n"),
    "qwen-xml": template(
        "<tool_call>\n<function={{ name }}>\n"
        + each_argument("<parameter={{ key }}>\n{{ value }}\n</parameter>\n")
        + "</function>\n</tool_call>",
        between="\n",
    ),
    "seed": template(
        "<seed:tool_call>\n<function={{ name }}>\n"
        + each_argument("<parameter={{ key }}>{{ value }}</parameter>\n")
        + "</function>\n</seed:tool_call>",
        think=("<seed:think>", "</seed:think>"),
    ),
    "glm": template(
        "<tool_call>{{ name }}"
        + each_argument("<arg_key>{{ key }}</arg_key><arg_value>{{ value }}</arg_value>")
        + "</tool_call>"
    ),
    "minimax": template(
        '<invoke name="{{ name }}">\n'
        + each_argument('<parameter name="{{ key }}">{{ value }}</parameter>\n')
        + "</invoke>\n",
        before="<minimax:tool_call>\n",
        after="</minimax:tool_call>",
    ),
    "llama3": template(OBJECT.replace('"arguments"', '"parameters"'), between="; "),
    "mistral": template(
        NINE + "[TOOL_CALLS]{{ name }}[CALL_ID]{{ id }}[ARGS]{{ arguments | tojson }}", think=("[THINK]", "[/THINK]")
    ),
    "mistral-list": template(NINE + OBJECT[:-1] + ', "id": "{{ id }}"}', "[TOOL_CALLS][", ", ", "]"),
    "nemotron": template(OBJECT, "<TOOLCALL>[", ", ", "]</TOOLCALL>"),
    "granite3": template(OBJECT, "<|tool_call|>[", ", ", "]"),
    "cohere": template(
        '{"tool_call_id": "{{ loop.index0 }}", "tool_name": "{{ name }}", "parameters": {{ arguments | tojson }}}',
        "<|START_ACTION|>[\n    ",
        ",\n    ",
        "{{ '\n' }}]<|END_ACTION|>",
        think=("<|START_THINKING|>", "<|END_THINKING|>"),
    ),
    "deepseek-r1": template(
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{ name }}\n```json\n{{ '' + arguments }}\n```<｜tool▁call▁end｜>",
        between="\n",
        **DEEPSEEK,
    ),
    "deepseek-v3": template(
        "<｜tool▁call▁begin｜>{{ name }}<｜tool▁sep｜>{{ arguments | tojson }}<｜tool▁call▁end｜>", **DEEPSEEK
    ),
    "deepseek-v3.2": template(DSML, "<｜DSML｜function_calls>\n", "\n", "{{ '\n' }}</｜DSML｜function_calls>"),
    "deepseek-v4": template(DSML, "<｜DSML｜tool_calls>\n", "\n", "{{ '\n' }}</｜DSML｜tool_calls>"),
    "kimi": template(
        "<|tool_call_begin|>functions.{{ name }}:{{ loop.index0 }}<|tool_call_argument_begin|>"
        "{{ arguments | tojson }}<|tool_call_end|>",
        before="<|tool_calls_section_begin|>",
        after="<|tool_calls_section_end|>",
    ),
    "gemma4": template(
        "<|tool_call>call:{{ name }}{{ show(arguments) }}<tool_call|>",
        macros=GEMMA,
        think=("<|channel>thought\n", "\n<channel|>"),
    ),
    "lfm2": template(
        "{{ name }}({% for key, item in arguments.items() %}{{ key }}={{ '{!r}'.format(item) }}"
        "{{ ', ' if not loop.last }}{% endfor %})",
        "<|tool_call_start|>[",
        ", ",
        "]<|tool_call_end|>",
    ),
    "apertus": template(
        '{"{{ name }}": {{ arguments | tojson }}}',
        "<|tools_prefix|>[",
        ", ",
        "]<|tools_suffix|>",
        think=("<|inner_prefix|>", "<|inner_suffix|>"),
    ),
    "apriel": template(
        OBJECT,
        "<tool_calls>[",
        ", ",
        "]</tool_calls>",
        think=("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]"),
    ),
    "functionary": template("<function={{ name }}>{{ arguments | tojson }}</function>"),
    "gigachat3": template("<|message_sep|>\n\nfunction call<|role_sep|>\n" + OBJECT),
    "gigachat3.1": template("<|function_call|>" + OBJECT),
    "hunyuan": template(
        "<tool_call:opensource>{{ name }}<tool_sep:opensource>\n"
        + each_argument(
            "<arg_key:opensource>{{ key }}</arg_key:opensource>\n"
            "<arg_value:opensource>{{ value }}</arg_value:opensource>\n"
        )
        + "</tool_call:opensource>\n",
        before="<tool_calls:opensource>\n",
        after="</tool_calls:opensource>",
        think=("<think:opensource>", "</think:opensource>"),
    ),
    "minicpm": template(
        '<function name="{{ name }}">'
        + each_argument(
            '<param name="{{ key }}">'
            "{{ '<![CDATA[%s]]>' % item if item is string and '<' in item else value }}</param>"
        )
        + "</function>",
        between="\n",
    ),
    "minimax3": template(
        '{{ mark }}<invoke name="{{ name }}">{{ show(arguments) }}{{ mark }}</invoke>\n',
        before="{{ mark }}<tool_call>\n",
        after="{{ mark }}</tool_call>",
        macros=ELEMENTS,
        think=("<mm:think>", "</mm:think>"),
    ),
    "solar": template(
        "<|tool_call:begin|>{{ id }}<|tool_call:name|>{{ name }}"
        "<|tool_call:args|>{{ arguments | tojson }}<|tool_call:end|>",
        before="<|tool_calls|>",
        think=("<|think|>", "<|end|><|begin|>assistant"),
    ),
    "harmony": template(
        "<|channel|>commentary to=functions.{{ name }} <|constrain|>json<|message|>{{ arguments | tojson }}",
        between="<|call|><|start|>assistant",
        think=("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
    ),
}
HERMES = FAMILIES["hermes"]
PLAIN = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant{{ '\n' }}"
