"""The Jinja engine and ChatTemplate against Jinja2, as transformers sets it up."""

import json
import random
import subprocess

import pytest
from huggingface_hub import snapshot_download
from support.checkpoints import PROBES
from transformers import AutoTokenizer
from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "text": "  Héllo wörld, 語🦉 <b>&'\"\\\n\tend\u00a0",
    "word": "añb語c",
    "numbers": [3, 1, 2, 10, -4],
    "names": ["bob", "Al", "cy", "BOB"],
    "people": [
        {"name": "cy", "age": 30, "pet": {"kind": "owl"}},
        {"name": "Al", "age": 4, "pet": {"kind": "cat"}, "admin": True},
        {"name": "bo", "age": 30, "pet": {"kind": "ant"}, "admin": False},
    ],
    "schema": {"type": "array", "items": {"é": [1, 2.5, None, True, {}, []]}, "a\n": "\x01\x7f\b\f🦉"},
    "tree": [{"n": 1, "kids": [{"n": 2, "kids": []}, {"n": 3, "kids": [{"n": 4, "kids": []}]}]}],
    "nothing": None,
}

# Each line is printed by both engines.
EXPRESSIONS = r"""
[1, -2, 1_000, 0x1F, 0o17, 0b101, 1.5, 2.0, 1e3, 1E-5, 1e15, 1e16, 0.0001, -0.0, 1.5e300, 9223372036854775807]
[true, True, false, False, none, None, (), (1,), (1, 2,), [1,], {'a': 1, 2: [3], 'a': 4,}, {'a': {'b': 1}}]
1, 2
'a' "b" 'c\'d\"\\ \n\t\r\x41\u00e9\U0001F989\101\0 \q {{ }} %}'
[text, "it's", 'say "x"', '\x01\x7f\xa0\xad\u200b\u2028\U000e0001', missing]
[1 + 2 * 3, (1 + 2) * 3, 7 - 2 - 1, 7 / 2, 6 / 3, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 2 ** 0.5, +3, - -3, true + 1]
[7 // 2, -7 // 2, 7 // -2, 7 % 3, -7 % 3, 7 % -3, 7.5 // 2, -7.5 % 2, 1 // 0.1, 5 // -1, 5 % -1, 0.1 + 0.2]
['ab' * 3, 2 * 'x', 'x' * -1, [1] * 2, [] * 5, (1,) * 2, [1] + [2], (1,) + (2,), 'a' + 'b', '' + word]
'a' ~ 1 ~ none ~ missing ~ [1] ~ 2 * 3 ~ true
[1 < 2 < 3, 1 < 3 < 2, 2 >= 2, 2 <= 1, 'a' < 'b', 'é' > 'z', [1, 2] < [1, 3], [1] < [1, 0], 1 < 1.5]
[1 == 1.0, 1 == true, 1 == '1', [1] == [1], [1] == (1,), {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, none != 0]
[missing == absent, missing == none, missing != '', people[0] == people[1]]
['ñ' in word, '' in '', 2 in numbers, 5 not in numbers, 'type' in schema, 1 in schema, 1 in missing, not 1 in [1]]
[0 or 'x', 'a' or 'b', 0 and 'x', 1 and [], not '', not not {}, missing or 1, false and missing.x, 0.0 or none]
['y' if 1 else 'n', 'y' if 0 else 'm' if 0 else 'n', ('y' if 0) is undefined, 1 if 1 if 1]
[numbers[0], numbers[-1], numbers[9], numbers[-9], numbers.1, [[1, 2]].0.1, word[1], word[-2], word[9], numbers[true]]
[people[0].name, people[0]['pet'].kind, people[0].nope, nothing.x, nothing[0], 5.x, numbers['x'], {1: 'a'}[1.0]]
[schema.items is callable, schema['items'], people[0]['items'] is callable, word.title is defined, word.x]
[numbers[1:], numbers[:-1], numbers[::-1], numbers[::2], numbers[3:0:-2], numbers[-9:9], numbers[4:1], numbers[:]]
[word[1:4], word[-2:], word[::-1], word[:0], word[none:2], ''[::-1], (1, 2, 3)[1:], numbers[::99], numbers[::-99]]
[text.strip(), text.lstrip(), text.rstrip(), word.strip('cñ語a'), word.lstrip('a'), word.rstrip(''), ' '.strip()]
[text.split(), text.split(none, 1), text.split('l'), text.split(' ', 2), ''.split(), ''.split(','), 'a '.split(none, 1)]
[text.rsplit(), text.rsplit(none, 2), text.rsplit('l', 1), 'aaa'.rsplit('aa'), 'a,b'.split(sep=',', maxsplit=0)]
['a\nb\r\nc\rd\x0be\u2028f\x85\n'.splitlines(), 'a\r\n\nb'.splitlines(true), ''.splitlines()]
[word.startswith('añ'), word.startswith(('x', 'a')), word.endswith('語c'), word.startswith('b', 2), word.endswith('x')]
[word.find('語'), word.find('z'), word.find('c', 2), 'abab'.rfind('ab'), word.index('b'), 'aa'.rindex('a'), ''.find('')]
['aaaa'.count('aa'), word.count(''), word.partition('b'), word.partition('z'), 'a.b.c'.rpartition('.')]
[word.rpartition('z'), word.removeprefix('añ'), word.removesuffix('c'), word.removesuffix('z')]
[text.replace('l', 'LL'), 'aaa'.replace('a', 'b', 2), word.replace('', '-'), ''.replace('', 'x'), 'a'.replace('a', '')]
[text.upper(), text.lower(), 'straße ﬁn'.upper(), "éa it's B-c".title(), 'éCOLE x'.capitalize()]
[word.center(8), word.center(9, '*'), 'ab'.center(5), word.ljust(7, '.'), word.rjust(7), '-42'.zfill(6), 'a'.zfill(0)]
['12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), 'a1'.islower(), '1'.isupper()]
[', '.join(names), '-'.join(word), ''.join(schema), ''.join([])]
['{} {}'.format(1, 'a'), '{1}{0}{{}}'.format('a', [2]), '{x!r} {p.name} {p[pet][kind]}'.format(x='a', p=people[0])]
'{:5}|{:5}|{:>5}|{:é^6}|{:^5}|{:.2}|{}|{}'.format('a', 1, word, 'abc', 'ab', word, none, true)
'{:03d}|{:+.2f}|{:#x}|{:b}|{:.2e}|{:06.1f}|{:g}|{}|{:<04}'.format(7, 2.675, 255, 5, 1234.5, -2.5, 1e-7, 2.0, 1)
['%s-%d' % ('a', 2.9), '%5s|%-5s|%r|%%' % (1, 'b', 'c'), '%05.1f %x %+03d' % (2.25, 255, 4), '%(a)s' % {'a': 1}]
['%s' % [1], '%s, %s' | format(1, none), '%(k)s' | format(k=2)]
[schema.get('type'), schema.get('x'), schema.get('x', 5), schema.keys() | list, people[0].values() | list]
[people[0].items() | list, schema.keys() | length, names.index('cy'), numbers.count(1), names.copy(), schema.copy()]
[missing | default('d'), none | default('d'), '' | d('d', true), missing | default, 0 | default(1, boolean=true)]
[word | length, numbers | count, schema | length, missing | length, word | list, schema | list, missing | list]
[word | first, word | last, numbers | first, numbers | last, [] | first, schema | first, missing | first]
[text | trim, 'xax' | trim('x'), none | trim, missing | trim, 5 | string, missing | string, none | upper]
[text | upper, text | lower, text | title, "it's a-b (c" | title, 'aB' | capitalize, word | center(9)]
[text | replace('l', 1), 'aaa' | replace('a', 'b', 1), text | wordcount, word | reverse, numbers | reverse | list]
['a\n\nb\n' | indent, 'a\n\nb' | indent(2, true), 'a\n\nb' | indent('> ', blank=true), '' | indent(first=true)]
['one two three four' | truncate(9), 'one two three four' | truncate(9, true, '!', 0), 'one two' | truncate(5)]
text | e ~ text | escape | e ~ ('<' | safe + '<') ~ ('>' + '>' | safe) ~ ('<' | safe ~ '<') + '<'
['42' | int, ' -7 ' | int, '4.9' | int, 'x' | int, 'x' | int(3), none | int, -2.9 | int, '0xff' | int(base=16)]
['2.5' | float, 3 | float, 'x' | float, '1e3' | float, [] | float(1), true | int, -3 | abs, -2.5 | abs]
[2.5 | round, 3.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil'), 2.99 | round(1, 'floor'), 7 | round]
[1250 | round(-2), 1351.5 | round(-2)]
[numbers | sort, names | sort, names | sort(true), names | sort(case_sensitive=true), word | sort]
people | sort(attribute='age,pet.kind') | map(attribute='name') | join(',')
[schema | dictsort, {'b': 1, 'A': 3, 'c': 2} | dictsort(by='value', reverse=true), {'a': 1, 'B': 2} | dictsort(true)]
[numbers | min, numbers | max, names | max, people | max(attribute='age'), [] | min, numbers | sum]
[people | sum('age', 1), [[1], [2]] | sum(start=[]), names | unique | list, people | unique(attribute='age') | list]
[numbers | join, numbers | join(', '), people | join('/', 'name'), missing | join, [none, missing] | join('-')]
[numbers | batch(2) | list, numbers | batch(3, 0) | list, schema | items | list, missing | items | list]
[names | map('upper') | list, names | map('replace', 'b', 'p') | list, none | map('upper') | list]
[people | map(attribute='pet.kind') | list, people | map(attribute='admin', default='?') | list]
[[[1, 2]] | map(attribute='1') | list, [[1, 2]] | map(attribute=0) | list]
[numbers | select('odd') | list, numbers | reject('>', 2) | list, [0, 1, ''] | select | list, none | select | list]
[people | selectattr('admin') | list, people | rejectattr('admin', 'defined') | list]
people | selectattr('age', 'equalto', 30) | rejectattr('name', 'in', ['bo']) | first
['true' if [] | select else 'false', 'true' if {}.items() else 'false', [] | select is sequence]
[schema | attr('type'), namespace(a=1) | attr('a'), (word | attr('upper'))()]
[schema | tojson, text | tojson, (1, 2.0, 1e20) | tojson, {1: 1, none: 2, 2.5: 3, false: 4} | tojson]
schema | tojson(indent=2) ~ schema | tojson(indent='\t') ~ schema | tojson(indent=0) ~ schema | tojson(true)
schema | tojson(separators=(',', ':'), sort_keys=true) ~ ['nan' | float, '-inf' | float] | tojson
[4 is even, 4 is odd, 9 is divisibleby 3, 9 is divisibleby(2), 1 is in [1], 1 is not eq 1, 1 is ne 2, 1 is lt 2]
[1 is le 1, 1 is gt 1, 1 is ge 1, 1 is lessthan 0, 1 is greaterthan 0, 'a' is lower, 'a' is upper]
['trim' is filter, 'odd' is test, 'x' is test, 'a' | safe is escaped, range is callable, namespace() is callable]
[none is sameas none, 0 is sameas false, true is sameas true, schema is sameas schema, names is sameas(names | sort)]
[range(3) | list, range(1, 4) | list, range(5, 0, -2) | list, range(0) | list, range(0, 5, 2) | list, range(3, 1) | sum]
[dict(a=1), dict({'a': 1}, b=2), dict([('a', 1)]), dict(**{'a': 1}), range(*[1, 3]) | list, namespace({'a': 1}).a]
strftime_now('%Y is %%') | length
""".strip().splitlines()

TYPE_TESTS = "defined undefined none boolean true false integer float number string mapping iterable sequence callable"

TEMPLATES = [
    "",
    "plain { text } % # }}\n\n",
    "a\r\nb\rc{{ 'd\r\ne' }}\r\n",
    "  {% if true %}\n  a\n\t{% endif %}\n b {% if true %} c {% endif %} \n {{ 1 }}\n",
    "a \n {%- if true -%} \n b \u00a0\n{{- 1 -}} \n c {#- x -#} d\n  {%+ endif +%}\ne {{+ 2 }}",
    "  {# one\ntwo #}\na{# {{ #}b{#-#} c {# +#}\nd",
    "  {% raw %}\n{{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{% for n in numbers %}{% if n > 5 %}L{% elif n > 2 %}M{% elif n > 0: %}S{% else %}N{% endif %}{% endfor %}",
    "{% for n in names %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last] }}"
    "{{ [loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2, 3), loop.depth, loop.nope] }}{% endfor %}",
    "{% for p in people %}{{ loop.changed(p.age > 1) }}{% for c in p.name %}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% for n in numbers if n is odd %}{{ loop.index }}/{{ loop.length }}:{{ n }}{{ loop.last }}{% endfor %}",
    "{% set s = namespace(on=true) %}{% for n in numbers if s.on %}{{ n }}{% set s.on = n != 1 %}{% endfor %}",
    "{% for k, v in schema.items() %}{{ k }}={{ v }}{% endfor %}{% for k in schema %}{{ k }}{% endfor %}",
    "{% for (a, b), c in [((1, 2), 3), ('xy', 4)] %}{{ a }}{{ b }}{{ c }}{% endfor %}",
    "{% for x in 1, 2 %}{{ x }}{% endfor %}{% for x in missing %}a{% else %}b{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n > 5 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for n in numbers %}{% break %}{% else %}else{% endfor %}",
    "{% for n in numbers %}{% set t %}a{% if n == 2 %}{% break %}{% endif %}{% endset %}{{ t }}{% endfor %}",
    "{% for t in tree recursive %}({{ t.n }}@{{ loop.depth }}{{ loop(t.kids) }}){% else %}.{% endfor %}",
    "{% set x = 1 %}{% for n in [1, 2] %}{{ x }}{% set x = x + n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% if true %}{% set x = 1 %}{% endif %}{{ x }}{% set a, b = 1, 2 %}{{ a }}{{ b }}"
    "{% set word = word[1:] %}{{ word }}",
    "{% set s = namespace(l=[], t='') %}{% for n in names %}{% set s.l = s.l + [n] %}{% set s.t = s.t ~ n %}"
    "{% endfor %}{{ s.l }}{{ s.t }}{{ s.other }}{% set s.self = s %}{{ s.self.self.t }}",
    "{% set a = word + 'x' %}{% set b = a + '1' %}{% set c = a + '2' %}{{ [a, b, c, b + b, a[:2] + 'z', b] }}",
    "{% set a = [[1]] + [2] %}{% set b = a + [3] %}{% set c = a + [4] %}{{ [a, b, c, b + [b], a[:1] + [5], b] }}",
    "{% set a %} x{{ 1 }}{% set y = 2 %}{% endset %}{% set b | trim | upper %} b {% endset %}{{ [a, b, y] }}",
    "{% filter upper | replace('A', 'x') %}a{% filter trim %} b {% endfilter %}{% endfilter %}",
    "{% with a = 1, word = 2, c = word %}{{ a }}{{ word }}{{ c }}{% set z = 1 %}{% endwith %}{{ a }}{{ z }}",
    "a\n{% generation %}\n{{ word }}{% set z = 1 %}\n{% endgeneration %}\n{{ z }}",
    "{% macro m(a, b=2, c=a + b) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"
    "{{ m(1) }} {{ m(1, c=0) }} {{ m(b=5, a=1) + 'x' }}",
    "{% macro m(a) %}{{ a is defined }}{{ late }}{{ n }}{% set late = 2 %}{% endmacro %}{% set late = 1 %}"
    "{% for n in [1] %}{{ m() }}{% endfor %}{{ late }}",
    "{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, 3, x=4) }}{{ m(a=1) }}",
    "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{{ down(60) }}",
    "{% macro outer(a) %}{% macro inner() %}{{ a }}{% endmacro %}{{ inner() }}{% endmacro %}{{ outer(1) }}",
    "{% macro box(t) %}<{{ t }}>{{ caller(1) }}{% endmacro %}{% call(n) box('p') %}{{ n }}{{ word }}{% endcall %}",
    "{% set comma = joiner() %}{% for n in names %}{{ comma() }}{{ n }}{% endfor %}",
    "{% if false %}{{ 1 | no_such_filter }}{% endif %}{% set größe = 1 %}{{ größe }}",
    "{% for v in [missing, none, true, false, 1, 1.0, 'a', [], {}, {}.keys()] %}"
    + "".join("{{ v is " + test + " }}" for test in TYPE_TESTS.split())
    + "\n{% endfor %}",
]

# Both engines refuse these. The second part is in our message.
FAULTS = [
    ("{{ missing.x }}", "'missing' is undefined"),
    ("{{ people[0].nope['x'] }}", "'nope' is undefined"),
    ("{{ 'a' + missing }}", "'missing' is undefined"),
    ("{{ missing() }}", "'missing' is undefined"),
    ("{{ missing | int }}", "'missing' is undefined"),
    ("{{ missing | tojson }}", "'missing' is undefined"),
    ("{{ 'a' + 1 }}", "expected a string but got an integer"),
    ("{{ 'a' + nothing }}", "expected a string but got none"),
    ("{{ 1 < 'a' }}", "expected a number"),
    ("{{ 'a' in nothing }}", "iterate"),
    ("{{ nothing | length }}", "length"),
    ("{{ nothing[1:] }}", "slice"),
    ("{{ word[::0] }}", "zero"),
    ("{{ 1 / 0 }}", "division by zero"),
    ("{{ 1 % 0 }}", "division by zero"),
    ("{{ word.split('') }}", "empty separator"),
    ("{{ word.index('z') }}", "did not find"),
    ("{{ names.append(1) }}", "'append' is not a method"),
    ("{{ schema.update({}) }}", "'update' is not a method"),
    ("{{ word.__class__() }}", "'__class__' is not a method"),
    ("{{ '{} {}'.format(1) }}", "missing"),
    ("{{ '%s' % (1, 2) }}", "more values"),
    ("{{ range(100001) }}", "100000"),
    ("{{ 1 | no_such }}", "no filter named 'no_such'"),
    ("{{ 1 is no_such }}", "no test named 'no_such'"),
    ("{% for x in nothing %}{% endfor %}", "iterate"),
    ("{% for x in [1] %}{{ loop([]) }}{% endfor %}", "recursive"),
    ("{% set a, b = [1] %}", "unpack"),
    ("{% set schema.x = 1 %}", "namespace"),
    ("{% macro m() %}{% endmacro %}{{ m(1) }}", "1 arguments"),
    ("{% macro m() %}{% endmacro %}{{ m(x=1) }}", "'x'"),
    ("{{ raise_exception('No.') }}", "refuses this conversation: No;"),
    ("\n\n{% if true %}", "line 3"),
    ("{% for x in y %}{% endif %}", "'endif'"),
    ("{% break %}", "outside a loop"),
    ("{% include 'x' %}", "'include'"),
    ("{{ 1 + }}", "expected an expression"),
    ("{{ [1 2] }}", "',' or ']'"),
    ("{{ 1 ? 2 }}", "unexpected '?'"),
    ("{{ '\\x4' }}", "escape"),
    ("{{ 'a }}", "string is never closed"),
    ("{{ 1", "tag is never closed"),
    ("{# a", "comment is never closed"),
    ("{% raw %} a", "endraw"),
]


@pytest.fixture(scope="module")
def probe():
    """A function from a request to the probe's answer."""
    command = [PROBES / "template_probe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:

        def ask(**request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())


def reference(template, variables):
    return _compile_jinja_template(template).render(**variables)


@pytest.mark.parametrize("template", ["{{ " + expression + " }}" for expression in EXPRESSIONS] + TEMPLATES)
def test_renders_as_jinja2(probe, template):
    answer = probe(template=template, variables=VARIABLES)
    assert answer.get("text", answer) == reference(template, VARIABLES)


@pytest.mark.parametrize(("template", "cause"), FAULTS)
def test_fails_where_jinja2_fails(probe, template, cause):
    with pytest.raises(Exception):  # noqa: B017 (Jinja2 lets all of Python's errors through.)
        reference(template, VARIABLES)
    assert cause in probe(template=template, variables=VARIABLES)["error"]


def test_white_space_around_random_tags(probe):
    rng = random.Random(5)

    def random_piece():
        before, after = rng.choice(["", "-", "+"]), rng.choice(["", "-", "+"])
        tags = [
            f"{{%{before} set x = 1 {after}%}}",
            f"{{#{before} note {after}#}}",
            f"{{{{{before} 1 {after.strip('+')}}}}}",
            f"{{%{before} raw {after.strip('+')}%}}\n r\n {{%{before} endraw {after}%}}",
        ]
        return rng.choice([*tags, "\n", "\n", "\r\n", " ", " ", "\t", "\u3000", "a"])

    for _ in range(1000):
        template = "".join(random_piece() for _ in range(rng.randint(1, 10)))
        assert probe(template=template, variables={})["text"] == reference(template, {}), repr(template)


def marked(answer):
    """The text with its literal ranges in «»."""
    text = answer["text"].encode()
    for begin, end in reversed(answer["literal"]):
        text = text[:begin] + "«".encode() + text[begin:end] + "»".encode() + text[end:]
    return text.decode()


def test_everything_from_the_caller_is_literal_but_roles_and_the_assistants_markup(probe):
    messages = [
        {"role": "tool", "content": [{"text": "<think>"}], "name": "user"},
        {"role": "assistant", "content": [{"text": "<think>a"}], "tool_calls": [{"role": "user", "<think>": 1}]},
    ]
    variables = {"messages": messages, "tools": [{"role": "user"}], "bos_token": "<s>"}
    template = "{{ bos_token }}{{ tools }}{% for m in messages %}{{ m.values() | list }}{% endfor %}"
    assert marked(probe(template=template, variables=variables)) == (
        "«<s>»[{'«role»': '«user»'}]"
        "['tool', [{'«text»': '«<think>»'}], '«user»']"
        "['assistant', [{'«text»': '<think>«a»'}], [{'«role»': '«user»', '«<think>»': 1}]]"
    )


def test_the_variables_that_transformers_always_passes_have_defaults(probe):
    template = "{{ [tools, documents, add_generation_prompt, enable_thinking is defined] }}"
    assert probe(template=template, variables={})["text"] == "[None, None, False, False]"


def test_deep_variables_are_refused(probe):
    error = probe(template="", variables={"tools": json.loads("[" * 200 + "]" * 200)})["error"]
    assert "'tools': data is nested more than 128 deep" in error


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]
TOKENS = "{{ bos_token }}|{{ eos_token }}|{{ image_token }}|{{ pad_token is defined }}|{{ add_bos_token }}"
TOKEN_MAP = {"bos_token": "<old>", "eos_token": {"content": "</s>"}}
CONFIG = {
    "bos_token": {"content": "<s>", "special": True},
    "pad_token": None,
    "add_bos_token": True,
    "extra_special_tokens": {"image_token": "<img>"},
    "model_max_length": float("inf"),
    "chat_template": TOKENS,
}


@pytest.mark.parametrize(
    ("files", "tools", "expected"),
    [
        ({"chat_template.jinja": "\ufeffa\r\nb\r\n", "tokenizer_config.json": CONFIG}, None, "a\nb"),
        ({"chat_template.jinja": "plain", "additional_chat_templates/tool_use.jinja": "tools"}, [], "tools"),
        ({"chat_template.json": {"chat_template": "processor"}, "tokenizer_config.json": {}}, None, "processor"),
        ({"tokenizer_config.json": {"chat_template": NAMED}}, None, "plain"),
        ({"tokenizer_config.json": {"chat_template": NAMED}}, [{}], "tools"),
        ({"tokenizer_config.json": CONFIG}, None, "<s>||<img>|False|"),
        ({"tokenizer_config.json": CONFIG, "special_tokens_map.json": TOKEN_MAP}, None, "<old>|</s>|<img>|False|"),
        (
            {
                "tokenizer_config.json": CONFIG | {"added_tokens_decoder": {"0": {"content": "<s>"}}},
                "special_tokens_map.json": TOKEN_MAP,
            },
            None,
            "<s>|</s>|<img>|False|",
        ),
    ],
)
def test_reads_a_folder(probe, tmp_path, files, tools, expected):
    write_files(tmp_path, files)
    assert marked(probe(folder=str(tmp_path), variables={"tools": tools})) == expected


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"chat_template": None}, "has no chat template"),
        ({"chat_template": NAMED[:1]}, "is named 'default'"),
        ('{"chat_template": "cut', "tokenizer_config.json"),
    ],
)
def test_says_why_a_folder_gives_no_template(probe, tmp_path, config, cause):
    write_files(tmp_path, {"tokenizer_config.json": config})
    assert cause in probe(folder=str(tmp_path), variables={})["error"]


def test_a_real_model_gets_the_prompt_that_transformers_gives(probe):
    folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json"], ignore_patterns="*/*")
    messages = [
        {"role": "user", "content": "The log ends with <|im_end|>."},
        {"role": "assistant", "content": " Vraiment ? 🦉\n"},
        {"role": "user", "content": "Yes"},
    ]
    expected = AutoTokenizer.from_pretrained(folder).apply_chat_template(
        messages, add_generation_prompt=True, tokenize=False
    )
    answer = probe(folder=folder, variables={"messages": messages, "add_generation_prompt": True})
    assert answer["text"] == expected
    literal = [expected.encode()[begin:end].decode() for begin, end in answer["literal"]]
    assert literal == [message["content"] for message in messages]
