"""Tiny random models to serve, and requests for them."""

import json

from architectures.harness import INNER, LAYERS, LLAMA_ENDS, LLAMA_KEYS, LLAMA_LAYER, TINY_KEYS, Gguf, Transformers
from support import byte_tokenizer
from support.models import Folder, write_gguf

# Tools and reasoning as Qwen has them. Earlier reasoning is dropped, and there is none unless it is asked for.
TEMPLATE = """\
{%- if tools %}<s>system
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}Call with <tool_call>{"name": NAME, "arguments": OBJECT}</tool_call></s>{% endif %}
{%- for message in messages %}<s>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}</s>{% endfor %}
{%- if add_generation_prompt %}<s>assistant
{% if not enable_thinking %}<think>

</think>

{% endif %}{% endif %}"""

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
STAT = {"type": "function", "function": {"name": "stat", "description": "About a file", "parameters": SCHEMA}}
PATHS = [{"path": "a.c"}, {"path": "b.c"}]
CHOICE = {
    "type": "object",
    "properties": {"metal": {"enum": ["tin", "lead"]}},
    "required": ["metal"],
    "additionalProperties": False,
}
THOUGHT = "<think>maybe use <tool_call> here</think>Done."
HELLO = [{"role": "user", "content": "Hello"}]
ENDLESS = {"messages": HELLO, "ignore_eos": True}


def calls(name, *arguments):
    return "\n".join(
        f"<tool_call>\n{json.dumps({'name': name, 'arguments': each})}\n</tool_call>" for each in arguments
    )


def chat_gguf(path, keys=None, edit=None, seed=0, inner=None):
    def sized(shapes):
        return {name: [inner if inner and size == INNER else size for size in shape] for name, shape in shapes.items()}

    description = Gguf(LLAMA_KEYS, LLAMA_ENDS, sized(LLAMA_LAYER), seed=seed)
    tensors = {name: description.tensor(name, shape) for name, shape in description.shapes(LAYERS)}
    if edit:
        edit(tensors)
    settings = {**byte_tokenizer.gguf_keys(), **TINY_KEYS, **LLAMA_KEYS, "context_length": 262144}
    settings |= {"tokenizer.chat_template": TEMPLATE, "feed_forward_length": inner or INNER}
    return write_gguf(path, "llama", {**settings, **(keys or {})}, tensors)


def saved_folder(path, class_name, config, *edits):
    """A folder as `transformers` saves it, and the model that is its reference."""
    model = Transformers(class_name, config).instantiate()
    model.save_pretrained(path)
    folder = Folder.read(path)
    for edit in edits:
        edit(folder)
    folder.write(path)
    return model
