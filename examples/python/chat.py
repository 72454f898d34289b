"""Streams a model's answer: chat.py MODEL QUESTION"""

import sys

import inferrel

model = inferrel.Model(sys.argv[1])
for text in model.chat(sys.argv[2], stream=True, temperature=0, max_tokens=64):
    print(text, end="", flush=True)
print()
