"""Lets a model call a function: tools.py MODEL QUESTION"""

import sys
from typing import Any

import inferrel

MELTING_POINTS = {"tin": 232, "lead": 327, "gold": 1064}
METAL = {"type": "object", "properties": {"metal": {"enum": list(MELTING_POINTS)}}, "required": ["metal"]}
TOOL = {"name": "melting_point", "description": "In degrees Celsius", "parameters": METAL, "strict": True}
settings: inferrel.ChatSettings = {"tools": [{"type": "function", "function": TOOL}], "temperature": 0}

model = inferrel.Model(sys.argv[1])
messages: list[dict[str, Any]] = [{"role": "user", "content": sys.argv[2]}]
reply = model.chat(messages, **settings | {"tool_choice": "required", "parallel_tool_calls": False})
messages.append(reply.message)
for call in reply.tool_calls:
    degrees = MELTING_POINTS[call.arguments["metal"]]
    print(call.name, call.arguments["metal"], degrees)
    messages.append({"role": "tool", "tool_call_id": call.id, "content": str(degrees)})
print(model.chat(messages, **settings | {"tool_choice": "none", "max_tokens": 64}))
