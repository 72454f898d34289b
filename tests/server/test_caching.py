"""The prefix cache, as clients see it."""

import pytest
from architectures.cases import gemma3, qwen35
from architectures.publishing import with_files
from server.models import TEMPLATE, chat_gguf, saved_folder
from support.serving import Served, wait_until

CHAT = "/v1/chat/completions"
LONG = {"max_position_embeddings": 4096}


def ask(server, messages, **more):
    body = {"messages": messages, "max_tokens": 12, "temperature": 0, "ignore_eos": True, **more}
    reply = server.json(CHAT, body)
    usage = reply["usage"]
    evaluated = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
    return reply["choices"][0]["message"]["content"], evaluated


def turns(*texts):
    return [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("class_name", "config"),
    [("LlamaForCausalLM", {}), ("Gemma3ForCausalLM", gemma3.ALTERNATING), ("Qwen3_5ForCausalLM", qwen35.TEXT)],
)
def test_a_chat_is_evaluated_from_the_changed_turn_on(tmp_path, class_name, config):
    saved_folder(tmp_path, class_name, {**config, **LONG}, with_files({"chat_template.jinja": TEMPLATE}))
    start = " ".join(str(number * number) for number in range(530))
    with Served(tmp_path) as server:
        answer, evaluated = ask(server, turns(start))
        assert evaluated > 3000
        for messages, changed in [
            (turns(start), 0),
            (turns(start, "Squares.", "And cubes?"), 2),
            (turns(start, "Squares.", "Why?"), 1),
        ]:
            ask(server, turns("Something else"))
            answer, evaluated = ask(server, messages)
            assert evaluated <= 32 + 26 * changed  # the opening of the answer, and each turn
            assert answer == ask(server, messages, cache_prompt=False)[0]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_stops_its_work_and_a_retry_resumes(tmp_path, stream):
    messages = turns("abcdefg " * 1000)
    with Served(chat_gguf(tmp_path / "m.gguf", inner=8192), "--metrics", "-b", 64) as server:
        connection = server.send(CHAT, {"messages": messages, "stream": stream})
        wait_until(lambda: server.json("/slots")[0].get("n_evaluated", 0) > 1000)
        connection.close()
        wait_until(lambda: server.metric("requests_processing") == 0)
        assert server.metric("tokens_predicted_total") == 0
        assert 1000 < ask(server, messages)[1] < 7050


def test_the_cache_outlasts_a_restart_and_serves_only_its_model(tmp_path, chat_model):
    def ask_once(model):
        with Served(model, "--cache-dir", tmp_path / "cache") as server:
            return ask(server, turns("abcdefg " * 100))

    cold, warm = ask_once(chat_model), ask_once(chat_model)
    assert warm[0] == cold[0] and warm[1] < 70
    assert ask_once(chat_gguf(tmp_path / "tiny.gguf", seed=1))[1] == cold[1] > 800


def test_speculation_changes_no_answer(chat_model):
    def answers(*flags):
        with Served(chat_model, "--metrics", *flags) as server:
            texts = [ask(server, turns("abc " * 50), max_tokens=300, temperature=heat, seed=7)[0] for heat in (0, 0.3)]
            return texts, server.metric("drafted_tokens_total") > 0

    plain, drafted = answers("--spec-type", "none")
    assert not drafted
    assert answers() == answers("-md", chat_model) == (plain, True)
