"""llama.cpp's own routes, flags and variables."""

import os

import pytest
from server.models import HELLO, TEMPLATE, chat_gguf
from support import byte_tokenizer
from support.byte_tokenizer import EOS, encode
from support.program import inferrel, refusal
from support.serving import Served, events, saying


def test_completion(served):
    body = {"prompt": "Metals:", "grammar": saying("tin"), "return_tokens": True, "n_probs": 2, "cache_prompt": False}
    reply = served.json("/completion", body)
    assert (reply["content"], reply["stop"], reply["stop_type"], reply["truncated"]) == ("tin", True, "eos", False)
    assert (reply["tokens"], reply["tokens_evaluated"], reply["tokens_predicted"]) == ([*encode("tin"), EOS], 7, 4)
    assert [len(each["top_logprobs"]) for each in reply["completion_probabilities"]] == [2] * 4
    assert served.json("/completion", {**body, "n_probs": 0})["tokens"] == reply["tokens"]
    assert (reply["timings"]["cache_n"], reply["timings"]["prompt_n"]) == (0, 7)
    chunks = events(served.request("/completion", {**body, "stream": True, "stop": ["n"]}).text)
    assert [(chunk["content"], chunk["stop"]) for chunk in chunks] == [("t", False), ("i", False), ("", True)]
    assert (chunks[-1]["stop_type"], chunks[-1]["stopping_word"]) == ("word", "n")
    several = served.json("/completion", {"prompt": ["a", ["b", 70, "cd"]], "n_predict": 2, "ignore_eos": True})
    assert [(each["tokens_evaluated"], each["stop_type"]) for each in several] == [(1, "limit"), (4, "limit")]


def test_samplers_can_be_left_out_and_the_temperature_put_last(served):
    def text(**options):
        body = {"prompt": "x", "n_predict": 60, "ignore_eos": True, "seed": 1, "temperature": 3, "min_p": 0.6}
        return served.json("/completion", {**body, **options})["content"]

    assert text(samplers=["temp", "top-k", "xtc", "top_p", "min_p", "dry"]) == text()
    assert text(samplers=["top_k", "temperature"]) == text(top_p=1, min_p=0) != text()
    assert text(samplers=["top_k", "top_p", "min_p", "temperature"]) != text()
    assert '"topq"' in served.refusal("/completion", {"prompt": "x", "samplers": ["top_q"]})
    assert "order" in served.refusal("/completion", {"prompt": "x", "samplers": ["min_p", "top_p"]})


def test_dry_ends_a_loop(chat_model):
    # The bias makes a loop of the letter z, unless the penalty outgrows it.
    body = {"prompt": "x", "n_predict": 20, "temperature": 0, "logit_bias": {"z": 30}}
    with Served(chat_model, "--dry-multiplier", 100) as server:
        assert server.json("/completion", body)["content"].count("z") < 20
        for off in [{"dry_multiplier": 0}, {"dry_sequence_breakers": ["z"]}, {"dry_allowed_length": 20}]:
            assert server.json("/completion", {**body, **off})["content"] == "z" * 20


def test_a_constraint_in_the_flags_holds_for_requests_that_bring_none(chat_model):
    with Served(chat_model, "--grammar", saying("tin")) as server:
        assert server.json("/completion", {"prompt": "x"})["content"] == "tin"
        assert server.json("/completion", {"prompt": "x", "regex": "lead"})["content"] == "lead"


def test_flags_replace_a_files_settings(tmp_path, chat_model, served):
    def scores(server):
        body = {"prompt": "abc" * 30, "echo": True, "logprobs": 0, "max_tokens": 0}
        return server.json("/v1/completions", body)["choices"][0]["logprobs"]["token_logprobs"]

    yarn = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 32}
    edited = chat_gguf(tmp_path / "m.gguf", {**yarn, "tokenizer.ggml.add_bos_token": True})
    flags = "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 32 --override-kv tokenizer.ggml.add_bos_token=bool:true"
    with Served(edited) as by_file, Served(chat_model, *flags.split()) as by_flags:
        assert scores(by_flags) == scores(by_file) != scores(served)


def test_tokenize_and_back(served):
    def tokens(**options):
        return served.json("/tokenize", {"content": "é</s>", **options})["tokens"]

    assert tokens() == [*encode("é"), EOS]
    assert tokens(parse_special=False) == encode("é</s>")
    assert [each["piece"] for each in tokens(with_pieces=True)] == [[195], [169], "</s>"]
    assert served.json("/detokenize", {"tokens": tokens()})["content"] == "é</s>"
    assert "99999" in served.refusal("/detokenize", {"tokens": [99999]})


@pytest.mark.parametrize("character", "q \n=7語")
def test_a_million_repeats_are_tokenized_on_a_request_thread(served, character):
    reply = served.json("/v1/completions", {"prompt": character * 1_000_000}, status=400)
    assert reply["error"]["n_prompt_tokens"] == len(encode(character)) * 1_000_000


def test_infill(tmp_path, served):
    keys = byte_tokenizer.gguf_keys()
    marks = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    keys["tokenizer.ggml.tokens"][5:8] = marks
    keys["tokenizer.ggml.token_type"][5:8] = [3] * 3
    options = {"n_predict": 8, "temperature": 0, "ignore_eos": True}
    with Served(chat_gguf(tmp_path / "m.gguf", keys)) as server:
        expected = server.json("/completion", {"prompt": "{}ab{}cd{}".format(*marks), **options})["content"]
        body = {"input_prefix": "a", "prompt": "b", "input_suffix": "cd"}
        assert server.json("/infill", {**body, **options})["content"] == expected
        assert (
            server.json("/v1/completions", {"prompt": "ab", "suffix": "cd", **options})["choices"][0]["text"]
            == expected
        )
        assert server.ollama.generate("m", "ab", suffix="cd", options=options).response == expected
        assert "insert" in server.ollama.show("m").capabilities
        extra = [{"filename": "f", "text": "x" * 50}]
        assert server.json("/infill", {**body, **options, "input_extra": extra})["tokens_evaluated"] >= 57
        forced = {**body, "grammar": saying("a\n    b\n\n    c\n  d\n")}
        assert server.json("/infill", {**forced, "n_indent": 4})["content"] == "a\n    b\n\n    c\n"
        slow = {**body, "grammar": saying("a" * 2000 + "\nb"), "t_max_predict_ms": 1}
        assert server.json("/infill", slow)["content"] == "a" * 2000 + "\n"
    assert "fill-in-the-middle" in served.refusal("/infill", body)


def test_status_routes(served, chat_model):
    assert served.json("/health") == served.json("/v1/health?x=1") == {"status": "ok"}
    properties = served.json("/props")
    assert (properties["model_path"], properties["chat_template"]) == (str(chat_model), TEMPLATE)
    assert properties["default_generation_settings"]["n_ctx"] == 262144
    assert len(served.json("/slots")) == properties["total_slots"]
    before = [served.metric(name) for name in ("prompt_tokens_total", "tokens_predicted_total")]
    served.json("/completion", {"prompt": "abc", "n_predict": 5, "ignore_eos": True, "cache_prompt": False})
    assert [served.metric("prompt_tokens_total"), served.metric("tokens_predicted_total")] == [
        before[0] + 3,
        before[1] + 5,
    ]
    assert served.metric("predicted_tokens_seconds") > 0


def test_only_browsers_get_the_page(served):
    page = served.request("/", headers={"Accept": "text/html,*/*"})
    assert page.headers["Content-Type"].startswith("text/html") and "<script" in page.text


def test_a_script_written_for_llama_server(chat_model):
    flags = "-c 300 -np 3 -n 4 -a one,two -ngl 0 -fa on -ub 512 --jinja --no-mmap --api-prefix /llm/ --no-webui"
    flags += " -sm layer -ot a=CPU -ot b=CPU --mmproj p.gguf"
    with Served("-m", chat_model, *flags.split(), "--temp", 0, "--ignore-eos", "--reasoning", "on") as server:
        assert "--mmproj has no effect" in server.log
        properties = server.json("/llm/props")
        assert (properties["total_slots"], properties["default_generation_settings"]["n_ctx"]) == (3, 300)
        replies = [server.json("/llm/completion", {"prompt": "x", "n_predict": 9}) for _ in range(2)]
        assert (replies[0]["model"], replies[0]["tokens_predicted"]) == ("one", 4)
        assert replies[0]["content"] == replies[1]["content"]
        assert "</think>" not in server.json("/llm/apply-template", {"messages": HELLO})["prompt"]
        assert "<script" not in server.request("/llm/", headers={"Accept": "text/html"}).text
        assert "--metrics" in server.refusal("/llm/metrics", status=501)
        server.refusal("/props", status=404)


def test_a_script_written_for_llama_cli(chat_model):
    command = ["run", "-m", chat_model, "-no-cnv", "-p", "x", "-n", 5, "--temp", 0]
    flags = "-st --no-display-prompt --simple-io --no-warmup --log-disable -fa on -ub 512 --no-mmap"
    assert inferrel(*command, *flags.split()) == inferrel(*command)


def test_variables_stand_in_for_flags(chat_model):
    variables = {"MODEL": chat_model, "CTX_SIZE": 300, "N_PARALLEL": 3, "ENDPOINT_METRICS": 1, "ENDPOINT_SLOTS": "off"}
    variables |= {"CHAT_TEMPLATE_KWARGS": '{"enable_thinking": true}', "MMPROJ": "x"}
    environment = {**os.environ, **{f"LLAMA_ARG_{name}": str(value) for name, value in variables.items()}}
    with Served("-np", 2, env=environment) as server:
        properties = server.json("/props")
        assert (properties["total_slots"], properties["default_generation_settings"]["n_ctx"]) == (2, 300)
        assert server.metric("loaded_models") == 1
        server.refusal("/slots", status=501)
        assert "</think>" not in server.prompt(HELLO)
        assert "</think>" in server.prompt(HELLO, chat_template_kwargs={"enable_thinking": False})
        assert "LLAMA_ARG_MMPROJ has no effect" in server.log


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--temp", -1], "temperature"),
        (["--api-key", ""], "empty"),
        (["--api-key", ","], "--api-key"),
        (["--chat-template", "chatml"], "Jinja"),
        (["--chat-template-kwargs", "[]"], "JSON object"),
        (["--samplers", "min_p;top_p"], "order"),
        (["--override-kv", "a=int:1.5"], "KEY=TYPE:VALUE"),
        (["--context-shift"], "--context-shift"),
    ],
)
def test_bad_flags_stop_the_server_at_once(chat_model, flags, cause):
    assert cause in refusal("serve", chat_model, "--port", 0, *flags)


def test_a_port_that_is_taken(served, chat_model):
    assert "cannot listen" in refusal("serve", chat_model, "--port", served.port)
