"""`inferrel run` on one prompt: what goes in, what comes out, and how tokens are chosen."""

import re

import numpy as np
import pytest
from architectures.harness import CONTEXT
from cli.tiny_models import TEMPLATE, random_folder, random_gguf, scripted_gguf
from support.byte_tokenizer import BOS, EOS, SPECIAL, VOCABULARY, encode
from support.program import attempt, inferrel, logits, refusal

CHAT = {"tokenizer.chat_template": TEMPLATE}
COLOURS = [b"red", b" gre", b"en", b" b", b"lue"]
LETTERS = encode("abcdefghijklmnopqrstuvwxyz")
# Leaves the random model a choice of letters, so that its output shows its tokens.
ONLY_LETTERS = [f"-l{token}-inf" for token in range(VOCABULARY) if token not in LETTERS]


@pytest.fixture
def colours(tmp_path):
    return scripted_gguf(tmp_path / "colours.gguf", COLOURS)


def prompt_tokens(*arguments, **options):
    result = attempt("run", *arguments, "-n", 1, "-v", **options)
    assert result.returncode == 0, result.stderr
    return int(re.search(r"Prompt: (\d+) tokens", result.stderr)[1])


def letters(model, *flags, count=40):
    return inferrel("run", model, "-p", "List five metals.", "-n", count, *ONLY_LETTERS, *flags).rstrip("\n")


def greedy_letters(model, count, adjust):
    """What `letters` should give, if `adjust(logits, tokens so far)` is the only change to the logits."""
    tokens = encode("List five metals.")
    for _ in range(count):
        row = logits(model, tokens)[-1]
        adjust(row, tokens)
        tokens.append(LETTERS[row[LETTERS].argmax()])
    return bytes(token - len(SPECIAL) for token in tokens[-count:]).decode()


# Output


def test_only_the_answer_goes_to_standard_output(colours):
    quiet, verbose = attempt("run", colours, "-p", "x"), attempt("run", colours, "-p", "x", "-v")
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "red green blue\n", "")
    assert verbose.stdout == quiet.stdout and "Prompt: 1 tokens" in verbose.stderr


@pytest.mark.parametrize(("count", "text"), [(0, ""), (2, "red gre"), (-1, "red green blue")])
def test_token_limit(colours, count, text):
    assert inferrel("run", colours, "-p", "x", "-n", count) == text + "\n"


@pytest.mark.parametrize(
    ("stops", "text"),
    [(["een bl"], "red gr"), (["blue!"], "red green blue"), (["blue", "d g"], "re"), (["red"], "")],
)
def test_stop_strings_span_tokens(colours, stops, text):
    assert inferrel("run", colours, "-p", "x", *(part for stop in stops for part in ("-r", stop))) == text + "\n"


@pytest.mark.parametrize("flag", [["-r", "[INST]"], ["--stop=[INST]"]], ids=str)
def test_a_stop_string_in_brackets_is_no_list(tmp_path, flag):
    model = scripted_gguf(tmp_path / "m.gguf", [b"INST ", b"[INST]"])
    assert inferrel("run", model, "-p", "x", *flag) == "INST \n"


@pytest.mark.parametrize(
    ("script", "count", "text"),
    [("ñ語🦉".encode(), -1, "ñ語🦉"), ("ñ語🦉".encode(), 7, "ñ語\ufffd"), (b"a\xff" + "語".encode(), -1, "a\ufffd語")],
)
def test_only_broken_bytes_are_replaced(tmp_path, script, count, text):
    model = scripted_gguf(tmp_path / "m.gguf", [bytes([byte]) for byte in script])
    assert inferrel("run", model, "-p", "x", "-n", count) == text + "\n"


def test_the_end_token_can_be_ignored(tmp_path):
    model = scripted_gguf(tmp_path / "m.gguf", [b"a"])
    assert inferrel("run", model, "-p", "x", "-n", 5, "--ignore-eos", "-l", f"{encode('b')[0]}+30") == "ababa\n"


def test_every_end_token_of_generation_config_ends_the_answer(tmp_path, folder):
    whole = letters(folder, "--temp", 0)
    stopping = random_folder()
    stopping.files["generation_config.json"] = {"eos_token_id": [EOS, *encode(whole[5])]}
    assert letters(stopping.write(tmp_path)) == whole[: whole.index(whole[5])]


# The context


def test_a_long_prompt_is_refused_with_both_counts(model):
    message = refusal("run", model, "-c", 512, "-p", "The crate code is 4417.".ljust(900, "."))
    assert "900 tokens" in message and "512" in message and "-c" in message


def test_a_prompt_that_fits_is_used_whole_and_a_full_context_is_reported(tmp_path):
    model = scripted_gguf(tmp_path / "m.gguf", [b"a"], endless=True)
    result = attempt("run", model, "-c", 512, "-p", "x" * 500, "-v")
    assert (result.returncode, result.stdout) == (0, "a" * 12 + "\n")
    assert "Prompt: 500 tokens" in result.stderr and "context of 512 tokens is full" in result.stderr


@pytest.mark.parametrize("character", "q \n=7語")
def test_a_million_repeats_are_counted_and_refused(model, character):
    text = character * 1_000_000 + "."
    assert f"{len(encode(text))} tokens, but the context holds {CONTEXT}" in refusal("run", model, stdin=text)


# Prompts


@pytest.mark.parametrize("text", ["[a, b]", "[[aa]]", "{}", "-5 degrees", "a\\nb", '"quoted"'])
def test_a_prompt_is_taken_literally(model, text):
    assert prompt_tokens(model, "-p", text) == len(text)


def test_a_chat_model_gets_its_template_unless_raw(tmp_path):
    model = random_gguf(tmp_path / "m.gguf", CHAT)
    flags = ["-n", 30, "--temp", 0, *ONLY_LETTERS]
    chat = inferrel("run", model, "--system", "Be brief.", "-p", "Hi", *flags)
    assert chat == inferrel("run", model, "--raw", "-p", "<s>system:Be brief.</s><s>user:Hi</s><s>", *flags)
    assert chat != inferrel("run", model, "--raw", "-p", "Hi", *flags)


@pytest.mark.parametrize(
    ("flags", "seen"),
    [
        ([], "<|>"),
        (["--reasoning", "off"], "<False|>"),
        (["--reasoning", "on", "--chat-template-kwargs", '{"x": 7}'], "<True|7>"),
    ],
)
def test_variables_reach_the_template(tmp_path, model, flags, seen):
    (tmp_path / "echo").write_text("{{ raise_exception('<' ~ enable_thinking ~ '|' ~ x ~ '>') }}")
    assert seen in refusal("run", model, "--chat-template-file", tmp_path / "echo", "-p", "Hi", *flags)


@pytest.mark.parametrize("adds_bos", [True, False])
def test_never_two_start_tokens(tmp_path, adds_bos):
    keys = {
        "tokenizer.chat_template": "{{ bos_token + messages[0].content }}",
        "tokenizer.ggml.add_bos_token": adds_bos,
    }
    model = random_gguf(tmp_path / "m.gguf", keys)
    assert prompt_tokens(model, "-p", "Hi") == 3
    assert prompt_tokens(model, "--raw", "-p", SPECIAL[BOS] + "Hi") == 3
    assert prompt_tokens(model, "--raw", "-p", "Hi") == 2 + adds_bos
    assert len(logits(model, encode("Hi"))) == 2
    (tmp_path / "bare").write_text("{{ messages[0].content }}")
    assert prompt_tokens(model, "--chat-template-file", tmp_path / "bare", "-p", "Hi") == 2 + adds_bos


def test_special_tokens_stay_text_in_a_message_but_not_in_a_raw_prompt(tmp_path):
    model = random_gguf(tmp_path / "m.gguf", CHAT)
    text = "The log ends with </s> and <s>."
    assert prompt_tokens(model, "-p", text) == len("user:" + text) + 3
    assert prompt_tokens(model, "--raw", "-p", text) == len("The log ends with  and .") + 2


@pytest.mark.parametrize("way", ["file", "dash", "pipe"])
@pytest.mark.parametrize(
    ("data", "text"),
    [(b"\xef\xbb\xbfdir\\new\r\nend\r\n", "dir\\new\nend"), (b"two\n\n", "two\n"), (" é ".encode(), " é ")],
)
def test_a_prompt_file_loses_only_its_mark_and_one_line_ending(tmp_path, model, way, data, text):
    (tmp_path / "prompt").write_bytes(data)
    (tmp_path / "echo").write_text("{{ raise_exception(messages[0].content | tojson) }}")
    flags = {"file": ["-f", tmp_path / "prompt"], "dash": ["-f", "-"], "pipe": []}[way]
    echo = ["run", model, "--chat-template-file", tmp_path / "echo"]
    assert refusal(*echo, *flags, stdin=data) == refusal(*echo, "-p", text)
    assert prompt_tokens(model, *flags, stdin=data) == len(encode(text))


@pytest.mark.parametrize(
    ("encoding", "fault"), [("utf-16", "is UTF-16"), ("cp1252", "is not UTF-8 at line 2")], ids=["utf-16", "cp1252"]
)
def test_other_encodings_are_refused_by_name(tmp_path, model, encoding, fault):
    (tmp_path / "prompt").write_text("Menu\nCrème brûlée", encoding)
    assert f"{tmp_path / 'prompt'} {fault}" in refusal("run", model, "-f", tmp_path / "prompt")
    assert f"standard input {fault}" in refusal("run", model, stdin="Menu\nCrème brûlée".encode(encoding))


def test_a_template_saved_on_windows_renders_alike(tmp_path, model):
    (tmp_path / "template").write_bytes(b"\xef\xbb\xbf{% if true %}\r\na\r\n{{ messages[0].content }}{% endif %}\r\n")
    assert prompt_tokens(model, "--chat-template-file", tmp_path / "template", "-p", "Hi") == len("a\nHi")


# Sampling


@pytest.mark.parametrize("temperature", [0, 0.9])
def test_a_seed_fixes_the_answer(model, temperature):
    flags = ["--temp", temperature, "-s", 11]
    assert letters(model, *flags, "-t", 1) == letters(model, *flags, "-t", 2, "-b", 5)


def test_other_seeds_give_other_answers(model):
    assert len({letters(model, "-s", 11), letters(model, "-s", 12), letters(model), letters(model)}) == 4


@pytest.mark.parametrize("flag", [("--temp", 0), ("--top-k", 1), ("--top-p", 0), ("--min-p", 1)], ids=str)
def test_each_filter_can_leave_only_the_likeliest_token(model, flag):
    expected = greedy_letters(model, 8, lambda row, tokens: None)
    assert letters(model, *flag, "-s", 11, count=8) == expected != letters(model, "-s", 11, count=8)


def repeat_penalty(row, tokens):
    seen = list(set(tokens[-6:]))
    row[seen] = np.where(row[seen] > 0, row[seen] / 4, row[seen] * 4)


def presence_penalty(row, tokens):
    row[list(set(tokens))] -= 1


def frequency_penalty(row, tokens):
    row -= 0.5 * np.bincount(tokens, minlength=len(row))


@pytest.mark.parametrize(
    ("flags", "adjust"),
    [
        (["--repeat-penalty", 4, "--repeat-last-n", 6], repeat_penalty),
        (["--presence-penalty", 1], presence_penalty),
        (["--frequency-penalty", 0.5], frequency_penalty),
    ],
)
def test_penalties(model, flags, adjust):
    penalised = letters(model, "--temp", 0, *flags, count=20)
    assert penalised == greedy_letters(model, 20, adjust) != letters(model, "--temp", 0, count=20)


def test_dry_keeps_a_loop_from_going_on_unless_it_has_a_breaker(tmp_path):
    loop = scripted_gguf(tmp_path / "loop.gguf", [b"a", b":"], endless=True)
    command = ["run", loop, "-p", "x", "-n", 12, "--temp", 0, "--dry-multiplier", 1000]
    command += ["-l", f"{LETTERS[-1]}+1"]  # the second choice
    assert inferrel(*command) == "a:" * 6 + "\n"
    assert inferrel(*command, "--dry-sequence-breaker", "none").startswith("a:a:z")
    assert inferrel(*command, "--dry-sequence-breaker", "none", "--samplers", "top_k; temperature") == "a:" * 6 + "\n"


def test_overrides_take_the_place_of_a_files_settings(tmp_path, model):
    edited = random_gguf(tmp_path / "edited.gguf", {"rope.freq_base": 7.0})
    expected = logits(edited, LETTERS)
    assert not np.array_equal(logits(model, LETTERS), expected)
    for flags in (["--rope-freq-base", 7], ["--override-kv", "llama.rope.freq_base=float:7"]):
        assert np.array_equal(logits(model, LETTERS, *flags), expected)
        assert letters(model, "--temp", 0, *flags) == letters(edited, "--temp", 0)


@pytest.mark.parametrize("form", [["--grammar", "root ::= x"], ["-j", "{"], ["--regex", "("]])
def test_a_bad_form_keeps_a_server_from_starting(model, form):
    assert refusal("serve", model, "--port", 0, *form) == refusal("run", model, "-p", "a", *form)


def test_generation_config_supplies_the_defaults_and_flags_override_them(tmp_path, folder):
    tuned = random_folder()
    tuned.files["generation_config.json"] = {"do_sample": True, "temperature": 2.0, "top_k": 5, "top_p": 0.9}
    tuned.write(tmp_path / "tuned")
    stated = ["--top-k", 5, "--top-p", 0.9, "--min-p", 0, "-s", 11]
    assert letters(tmp_path / "tuned", "-s", 11) == letters(folder, *stated, "--temp", 2)
    assert letters(tmp_path / "tuned", "-s", 11, "--temp", 0.3) == letters(folder, *stated, "--temp", 0.3)

    tuned.files["generation_config.json"] = {"temperature": 2.0}
    assert letters(tuned.write(tmp_path / "greedy")) == letters(folder, "--temp", 0)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-p", ""], "the prompt is empty"),
        ([], "the prompt is empty"),
        (["-f", "absent.txt"], "cannot read absent.txt"),
        (["-p", "x", "--system", "y"], "no chat template"),
        (["-p", "x", "--temp", -1], "the temperature is -1"),
        (["-p", "x", "--temp", "0,7"], "write a decimal point"),
        (["-p", "x", "--top-p", 95], "top-p is 95"),
        (["-p", "x", "-l", "5"], "no logit bias"),
        (["-p", "x", "-l", "9999+1"], f"an id below {VOCABULARY}"),
        (["-p", "x", "-n", "many"], "inferrel run --help"),
    ],
)
def test_bad_arguments(model, flags, cause):
    assert cause in refusal("run", model, *flags)
