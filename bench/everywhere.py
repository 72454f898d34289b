#!/usr/bin/env python3
"""Time every command and route, and the Python package, on a usual input and on one ten times as large.

The models are so narrow that all but their products shows: one generates, with 250,002 tokens, and one embeds and
ranks. Their widths are none that a kernel was tuned to. Needs the oracles' Python, with the package on its path.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import inferrel
import transformers
from huggingface_hub import hf_hub_download
from serve_client import CHAT, ROOT, passage, serving, user

# A name, the usual size, and what prepares the work of any size.
Job = tuple[str, int, Callable[[int], Callable[[], object]]]

SAMPLERS: dict[str, dict[str, float]] = {
    "greedy": {"temperature": 0},
    "top-k": {"temperature": 0.8, "top_k": 40},
    "top-p alone": {"temperature": 1, "top_k": 0, "top_p": 0.95, "min_p": 0},
    "every token": {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0},
    "penalties and DRY": {"temperature": 0.8, "repeat_penalty": 1.1, "repeat_last_n": -1, "dry_multiplier": 0.8},
}
chance = random.Random(0)


def texts(count: int, words: int = 12) -> list[str]:
    return [f"{passage(chance, words)} {chance.random()}" for _ in range(count)]


def turns(count: int) -> list[dict[str, str]]:
    return [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts(count + 1))]


def tools(count: int) -> list[dict[str, Any]]:
    schema = {"type": "object", "properties": {f"p{chance.random()}": {"type": "string"}, "n": {"type": "integer"}}}
    return [{"type": "function", "function": {"name": f"f{index}", "parameters": schema}} for index in range(count)]


def write_model(folder: Path, kind: str, layers: int = 1, **settings: int) -> Path:
    is_chat = kind.startswith("Llama")
    sizes = {"hidden_size": 96, "intermediate_size": 160, "num_attention_heads": 3, "num_hidden_layers": layers}
    sizes |= {"vocab_size": 250002, "max_position_embeddings": 65536} if is_chat else {"num_labels": 1}
    model = getattr(transformers, kind)
    model(model.config_class(**sizes | settings)).save_pretrained(folder)
    source = "FacebookAI/xlm-roberta-base" if is_chat else "sentence-transformers/all-MiniLM-L6-v2"
    shutil.copy(hf_hub_download(source, "tokenizer.json"), folder)
    if is_chat:
        chat = json.loads(
            Path(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")).read_bytes()
        )
        (folder / "chat_template.jinja").write_text(chat["chat_template"])
    return folder


def commands(program: Path, work: Path) -> Iterator[Job]:
    def command(*words: object, text: str = "") -> Callable[[], object]:
        arguments = list(map(str, [program, *words]))
        return lambda: subprocess.run(arguments, input=text.encode(), capture_output=True, check=True)

    def deep(layers: int) -> Path:
        folder = work / f"layers-{layers}"
        if not folder.exists():
            write_model(folder, "LlamaForCausalLM", layers, hidden_size=768, intermediate_size=1280, vocab_size=512)
            (folder / "tokenizer.json").unlink()
            shutil.copy(work / "small.json", folder / "tokenizer.json")
            command("convert", folder, "-o", folder / "whole.gguf")()
        return folder

    def library(files: int) -> Path:
        folder = Path(tempfile.mkdtemp(dir=work))
        for index, text in enumerate(texts(files, 100)):
            (folder / f"{index}.txt").write_text(text)
        return folder

    def indexed(files: int) -> Path:
        command("index", embedder, folder := library(files))()
        return folder

    def labels(count: int) -> Path:
        (path := work / "labels.txt").write_text("\n".join(texts(count, 2)))
        return path

    chat, embedder, ranker = work / "chat.gguf", work / "embed", work / "rank"
    (work / "small.json").write_text('{"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}')
    yield "run: start, GGUF", 1, lambda count: command("run", chat, "-p", "a", "-n", count)
    yield "run: start, folder", 1, lambda count: command("run", work / "chat", "-p", "a", "-n", count)
    yield "run: prompt words", 500, lambda count: command("run", chat, "-n", 1, text=texts(1, count)[0])
    yield "run: tokens", 32, lambda count: command("run", chat, "-p", "a", "-n", count, "--ignore-eos")
    yield "perplexity: words", 100, lambda count: command("perplexity", chat, "-c", 512, text=texts(1, count)[0])
    yield (
        "logits: tokens",
        8,
        lambda count: command("logits", chat, "--tokens", ",".join("5" * count), "-o", work / "out.npy"),
    )
    yield "embed: lines", 500, lambda count: command("embed", embedder, text="\n".join(texts(count)))
    yield "rerank: lines", 500, lambda count: command("rerank", ranker, "--query", "a", text="\n".join(texts(count)))
    yield "classify: lines", 500, lambda count: command("classify", ranker, text="\n".join(texts(count)))
    yield "inspect: layers", 2, lambda count: command("inspect", deep(count))
    yield "logits: load layers", 2, lambda count: command("logits", deep(count), "--tokens", 0, "-o", work / "out.npy")
    yield "convert: layers", 2, lambda count: command("convert", deep(count), "-o", work / "out.gguf")
    yield (
        "quantize Q4_K_M: layers",
        2,
        lambda count: command("quantize", deep(count) / "whole.gguf", work / "out.gguf", "Q4_K_M"),
    )
    yield "index: files", 200, lambda count: command("index", embedder, library(count))
    yield "index again: files", 200, lambda count: command("index", embedder, indexed(count))
    yield "search: files", 200, lambda count: command("search", indexed(count), "a")
    yield "tag: labels", 100, lambda count: command("tag", "--index", indexed(200), "--labels", labels(count))


def routes(post: Callable[[str, Any], object]) -> Iterator[Job]:
    def job(path: str, unit: str, size: int, body: Callable[[int], dict[str, Any]]) -> Job:
        def prepare(count: int) -> Callable[[], object]:
            whole = {"model": "chat", "max_tokens": 1, "options": {"num_predict": 1}} | body(count)
            return lambda: post(path, whole)

        return f"{path}: {unit}", size, prepare

    def generating(**settings: object) -> Callable[[int], dict[str, Any]]:
        return lambda count: {"messages": user("a"), "max_tokens": count, "ignore_eos": True, **settings}

    def form(count: int) -> dict[str, Any]:
        fields = {f"p{chance.random()}": {"type": "string", "maxLength": 20} for _ in range(count)}
        return generating(ignore_eos=False, json_schema={"type": "object", "properties": fields})(8)

    yield job("/tokenize", "words", 50000, lambda count: {"content": texts(1, count)[0]})
    yield job("/detokenize", "tokens", 50000, lambda count: {"tokens": list(range(100)) * (count // 100)})
    yield job("/apply-template", "turns", 1000, lambda count: {"messages": turns(count)})
    yield job("/v1/messages/count_tokens", "turns", 1000, lambda count: {"messages": turns(count)})
    yield job("/v1/responses/input_tokens", "turns", 1000, lambda count: {"input": turns(count)})
    for path in [CHAT, "/v1/messages", "/api/chat"]:
        yield job(path, "turns", 20, lambda count: {"messages": turns(count)})
    yield job("/v1/responses", "turns", 20, lambda count: {"input": turns(count), "max_output_tokens": 1})
    for path in ["/v1/completions", "/completion", "/api/generate"]:
        yield job(path, "words", 500, lambda count: {"prompt": texts(1, count)[0]})
    yield job(
        CHAT, "tools", 10, lambda count: {"messages": user("a"), "tools": tools(count), "tool_choice": "required"}
    )
    yield job(CHAT, "properties", 20, form)
    for name, settings in SAMPLERS.items():
        yield job(CHAT, f"tokens, {name}", 32, generating(**settings))
    yield job(CHAT, "tokens, streamed with logprobs", 32, generating(stream=True, logprobs=True, top_logprobs=5))
    for path in ["/v1/embeddings", "/api/embed"]:
        yield job(path, "texts", 200, lambda count: {"model": "embed", "input": texts(count)})
    yield job("/rerank", "texts", 200, lambda count: {"model": "rank", "query": "a", "documents": texts(count)})


def calls(work: Path) -> Iterator[Job]:
    """They go through the C interface."""

    def job(name: str, size: int, function: Callable[[Any], object], given: Callable[[int], object]) -> Job:
        def prepare(count: int) -> Callable[[], object]:
            argument = given(count)
            return lambda: function(argument)

        return f"Python {name}", size, prepare

    chat, embedder, ranker = (inferrel.Model(str(work / name)) for name in ["chat.gguf", "embed", "rank"])
    yield job("tokenize: words", 50000, chat.tokenize, lambda count: texts(1, count)[0])
    yield job("detokenize: tokens", 50000, chat.detokenize, lambda count: list(range(100)) * (count // 100))
    yield job("chat: turns", 20, lambda messages: chat.chat(messages, max_tokens=1), turns)
    yield job("generate: tokens", 32, lambda count: chat.generate("a", max_tokens=count, ignore_eos=True), int)
    yield job("generate_batch: prompts", 100, lambda prompts: chat.generate_batch(prompts, max_tokens=1), texts)
    yield job("embed: texts", 500, embedder.embed, texts)
    yield job("rerank: texts", 500, lambda documents: ranker.rerank("a", documents), texts)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run only the jobs whose names hold this")
    parser.add_argument("--rounds", type=int, default=3, help="the fastest counts")
    parser.add_argument("--program", type=Path, default=ROOT / "build/inferrel")
    options = parser.parse_args()

    def report(jobs: Iterator[Job]) -> None:
        for name, size, prepare in jobs:
            if options.only in name:
                small, large = (
                    min(seconds(prepare(count)) for _ in range(options.rounds)) for count in [size, 10 * size]
                )
                print(
                    f"| {name} | {size:,} | {1000 * small:,.0f} | {1000 * large:,.0f} | {large / small:.1f} |",
                    flush=True,
                )

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_model(work / "embed", "BertModel")
        write_model(work / "rank", "BertForSequenceClassification")
        chat = write_model(work / "chat", "LlamaForCausalLM")
        subprocess.run([options.program, "convert", chat, "-q", "Q8_0", "-o", work / "chat.gguf"], check=True)
        print("| Job | Size | ms | At ten times | Growth |\n|---|---|---|---|---|")
        report(commands(options.program, work))
        with serving([options.program, "serve", work / "chat.gguf", work / "embed", work / "rank"]) as server:
            report(routes(server.lines))
        report(calls(work))


if __name__ == "__main__":
    main()
