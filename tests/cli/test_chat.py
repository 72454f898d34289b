"""`inferrel run` as a chat, on a pseudo-terminal."""

import fcntl
import json
import os
import pty
import re
import select
import subprocess
import termios
import time
import tty

import pytest
from cli.tiny_models import TEMPLATE, random_gguf, scripted_gguf
from support.program import PROGRAM

UP, LEFT, BACKSPACE = "\x1b[A", "\x1b[D", "\x7f"
CTRL_A, CTRL_C, CTRL_D, CTRL_E = "\x01", "\x03", "\x04", "\x05"
PATIENCE = 30

# The message "history" makes the template fail with the messages before it.
TELLS_HISTORY = (
    "{% if messages[-1].content == 'history' %}"
    "{{ raise_exception('<<' + messages[:-1] | map(attribute='content') | list | tojson + '>>') }}"
    "{% endif %}"
)
CHAT = {"tokenizer.chat_template": TELLS_HISTORY + TEMPLATE}


class Terminal:
    def __init__(self, *arguments, stdout=None):
        self.keyboard, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (24, 200))
        self.unread = b""
        self.process = subprocess.Popen(
            [PROGRAM, "run", *map(str, arguments)],
            stdin=self.device,
            stdout=stdout or self.device,
            stderr=self.device,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # so that Ctrl-C becomes a signal
        )

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.keyboard)
        os.close(self.device)

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def read_through(self, ending):
        while ending.encode() not in self.unread:
            assert select.select([self.keyboard], [], [], PATIENCE)[0], f"no {ending!r} after {self.unread[-300:]}"
            self.unread += os.read(self.keyboard, 1 << 16)
        text, _, self.unread = self.unread.partition(ending.encode())
        return text.decode()

    def edits_lines(self):
        return not termios.tcgetattr(self.device)[tty.LFLAG] & termios.ICANON

    def await_prompt(self, prompt="\n> "):
        """What was shown before the prompt. Keys typed before the editor takes over would be cooked by the kernel."""
        text = self.read_through(prompt)
        deadline = time.monotonic() + PATIENCE
        while not self.edits_lines() and time.monotonic() < deadline:
            time.sleep(0.005)
        return text

    def say(self, keys):
        self.type(keys + "\r")
        self.read_through("\r\n")
        self.unread = b"\n" + self.unread
        return self.await_prompt().strip()

    def history(self):
        return json.loads(re.search("<<(.*)>>", self.say("history"))[1])


@pytest.fixture
def start():
    terminals = []

    def start(*arguments, **options):
        terminals.append(Terminal(*arguments, **options))
        terminals[-1].await_prompt()
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.close()


@pytest.fixture
def agreeable(tmp_path):
    return scripted_gguf(tmp_path / "m.gguf", [b"Very", b" well"], CHAT)


def test_turns_add_up_until_cleared(start, agreeable):
    chat = start(agreeable, "--system", "Agree.")
    assert (chat.say("one"), chat.say(""), chat.say("two")) == ("Very well", "", "Very well")
    assert chat.history() == ["Agree.", "one", "Very well", "two", "Very well"]
    chat.say("/clear")
    assert chat.history() == ["Agree."]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (f"wrld{LEFT * 3}o{CTRL_A}hello {CTRL_E}?{BACKSPACE}!", "hello world!"),
        (f"ñ語🦉é{BACKSPACE}{LEFT}-", "ñ語-🦉"),
        (f"{UP} again", "first again"),
    ],
)
def test_line_editing(start, agreeable, keys, message):
    chat = start(agreeable)
    chat.say("first")
    chat.say(keys)
    assert chat.history()[2] == message


def test_a_backslash_continues_the_message(start, agreeable):
    chat = start(agreeable)
    chat.type("one\\\r")
    chat.await_prompt("\n  ")
    chat.say("two")
    assert chat.history()[0] == "one\ntwo"


def test_ctrl_c_drops_the_line_being_typed(start, agreeable):
    chat = start(agreeable)
    chat.type("never mind")
    chat.read_through("never mind")
    chat.type(CTRL_C)
    chat.await_prompt()
    chat.say("this")
    assert chat.history() == ["this", "Very well"]


def test_ctrl_c_stops_an_answer_and_keeps_what_was_said(start, tmp_path):
    chat = start(scripted_gguf(tmp_path / "m.gguf", [b"z"], {**CHAT, "context_length": 1 << 16}, endless=True))
    chat.type("Sleep\r")
    chat.read_through("zzz")
    chat.type(CTRL_C)
    assert "is full" not in chat.await_prompt()
    question, answer = chat.history()
    assert question == "Sleep" and re.fullmatch("zzz+", answer)


@pytest.mark.parametrize("keys", [CTRL_D, "/exit\r"])
def test_leaving_restores_the_terminal(start, agreeable, keys):
    chat = start(agreeable)
    chat.type(keys)
    assert chat.process.wait(PATIENCE) == 0
    assert not chat.edits_lines()


def test_a_message_that_is_too_long_is_dropped_and_the_chat_goes_on(start, agreeable):
    chat = start(agreeable, "-c", 64)
    assert "108 tokens, but the context holds 64" in chat.say("x" * 100)
    assert chat.say("short") == "Very well"
    assert chat.history() == ["short", "Very well"]


def test_redirected_output_holds_only_the_answers(start, agreeable, tmp_path):
    with open(tmp_path / "answers", "w") as answers:
        chat = start(agreeable, stdout=answers)
    chat.say("one")
    chat.say("two")
    assert (tmp_path / "answers").read_text() == "Very well\n" * 2


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_a_cached_prompt_gives_the_same_answer(start, tmp_path, temperature):
    with open(tmp_path / "answers", "w") as answers:
        model = random_gguf(tmp_path / "m.gguf", CHAT)
        chat = start(model, "--temp", temperature, "-s", 11, "-n", 40, "--ignore-eos", "-v", stdout=answers)
    question = "List five metals. " * 8
    cold = chat.say(question)
    answer = (tmp_path / "answers").read_bytes()
    chat.say("/clear")
    cached = chat.say(question)
    assert " 0 cached" in cold and int(re.search(r"(\d+) cached", cached)[1]) >= 128
    assert (tmp_path / "answers").read_bytes() == answer * 2
