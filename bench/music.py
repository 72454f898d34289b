#!/usr/bin/env python3
"""Time the music models beside PyTorch, at their published sizes with random weights, and print the ratios.

Speeds are seconds of audio per second, from samples to a song's vector. inferrel is timed between the lines that
`embed` prints, so neither engine pays for loading the model. They take turns, and a ratio is the median over the rounds
of the ratio within a round. Its cap is the ratio at 90% of the processor's peak for inferrel's precision. Cosines are
against PyTorch in F32.
"""

import argparse
import copy
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from music_models import MODELS, FrameModel, Music, synthetic_music
from torch.utils.flop_counter import FlopCounterMode


@dataclass(frozen=True)
class Result:
    speed: float
    song: torch.Tensor


def write_song(path: Path, seconds: int, rate: int) -> torch.Tensor:
    """Gives the samples as the file holds them."""
    codes = (synthetic_music(seconds * rate, rate) * 32768).round().clamp(-32768, 32767).short()
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(codes.numpy().tobytes())
    return codes / 32768


def time_pytorch(model: Music, samples: torch.Tensor, batch: int, device: str, repeats: int) -> Result:
    def once() -> torch.Tensor:
        clips = model.clips(samples.to(device))
        # Copying the result back waits for the device.
        return model.song(torch.cat([model(part) for part in clips.split(batch)])).cpu()

    start = time.perf_counter()
    songs = [once() for _ in range(repeats)]
    return Result(repeats * len(samples) / model.rate / (time.perf_counter() - start), songs[-1])


def embed_command(arguments: argparse.Namespace, model: Music, path: Path) -> list[str]:
    # A pass is then what PyTorch takes as a clip.
    passes = ["--pass-seconds", str(model.clip_seconds)] if isinstance(model, FrameModel) else []
    return [arguments.program, "embed", str(path), "--device", arguments.device, "-t", str(arguments.threads), *passes]


def time_inferrel(command: list[str], song: Path, seconds: int, repeats: int) -> Result:
    """The first song warms up."""
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen([*command, *[str(song)] * (repeats + 1)], stdout=subprocess.PIPE, stderr=log) as process:
            lines = [(time.perf_counter(), line) for line in process.stdout or ()]
        if process.returncode != 0:
            log.seek(0)
            sys.exit(log.read())
    return Result(repeats * seconds / (lines[-1][0] - lines[0][0]), torch.tensor(json.loads(lines[-1][1])["embedding"]))


def cosine(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """The least, of several rows."""
    return float(torch.cosine_similarity(ours.double(), theirs.double().cpu(), dim=-1).min())


def least_frame_cosines(arguments: argparse.Namespace, model: FrameModel, paths: dict[str, Path], work: Path) -> str:
    """A mean over time hides rounding, so this compares single frames too."""
    clips = model.clips(write_song(work / "clip.wav", model.clip_seconds, model.rate))
    expected = model.states(clips.to(arguments.torch_device))[-1][0]
    cosines = []
    for label, path in paths.items():
        command = [
            *embed_command(arguments, model, path),
            str(work / "clip.wav"),
            "--frames",
            "-o",
            str(work / "out.npy"),
        ]
        subprocess.run(command, check=True, capture_output=True)
        cosines.append(f"{label} {cosine(torch.from_numpy(np.load(work / 'out.npy')), expected):.6f}")
    return ", ".join(cosines)


def prepare(arguments: argparse.Namespace, name: str, work: Path) -> tuple[Music, dict[str, Path]]:
    torch.manual_seed(0)
    model: Music = MODELS[name]().randomized()
    kept = Path(arguments.keep or work)
    paths = {"default": kept / name, "Q8_0": kept / f"{name}-Q8_0.gguf"}
    if not paths["Q8_0"].exists():
        model.save(paths["default"])
        # The text towers are not timed, so any tokenizer will do.
        tokenizer = {"model": {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["a", 0]]}}
        (paths["default"] / "tokenizer.json").write_text(json.dumps(tokenizer))
        command = [arguments.program, "convert", str(paths["default"]), "-q", "Q8_0", "-o", str(paths["Q8_0"])]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return model.to(arguments.torch_device), paths


def measure_peaks(program: str, threads: int) -> dict[str, float]:
    """In multiply-adds a second."""
    (limits,) = json.loads(subprocess.check_output([program, "-t", str(threads), "devices", "--limits", "--json"]))
    return {"F32": limits["peak_f32_per_s"], "16-bit": limits["peak_int16_per_s"]}


def multiply_adds_in_a_second(model: Music, samples: torch.Tensor) -> float:
    """Of products, convolutions and attention, as PyTorch counts them on one clip on the CPU."""

    def attention(queries: torch.Size, keys: torch.Size, *_: object, **__: object) -> int:
        return int(4 * queries.numel() * keys[-2])

    uncounted = {torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: attention}
    with FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        model(model.clips(samples)[:1])
    return float(counter.get_total_flops() / 2 / model.clip_seconds)


def bf16_share() -> float:
    """PyTorch's speed at a product in BF16 on the CPU, against F32. Without instructions for it, it is hopeless."""

    def seconds(matrix: torch.Tensor) -> float:
        return min(timeit.repeat(lambda: torch.nn.functional.linear(matrix, matrix), number=1, repeat=3))

    matrix = torch.randn(768, 768)
    return seconds(matrix) / seconds(matrix.bfloat16())


def best_batch(peer: Music, samples: torch.Tensor, sizes: list[int], device: str) -> int:
    """Trying them also warms the model up."""

    def speed(size: int) -> float:
        part = samples[: size * peer.clip_seconds * peer.rate]
        tries = 1 if device == "cpu" and peer.dtype == torch.float32 else 2
        return max(time_pytorch(peer, part, size, device, 1).speed for _ in range(tries))

    return sizes[0] if device == "cpu" and len(sizes) == 1 else max(sizes, key=speed)


def compare(arguments: argparse.Namespace, name: str, work: Path) -> dict[str, str]:
    device = arguments.torch_device
    on_cpu = device == "cpu"
    model, paths = prepare(arguments, name, work)
    seconds = arguments.seconds or (480 if not on_cpu else 120 if name == "clap" else max(20, model.clip_seconds))
    repeats = arguments.repeats or (1 if on_cpu else 12)
    samples = write_song(work / "song.wav", seconds, model.rate)
    peers = {"F32": model} | ({"BF16": copy.deepcopy(model).bfloat16()} if arguments.bf16 else {})
    cost = multiply_adds_in_a_second(model, samples) if on_cpu else 0
    sizes = sorted({min(size, seconds // model.clip_seconds) for size in ((1, 4) if on_cpu else (4, 16, 96))})
    batches = {label: best_batch(peer, samples, sizes, device) for label, peer in peers.items()}

    rounds: list[dict[str, Result]] = []
    for _ in range(arguments.rounds):
        results = {label: time_pytorch(peer, samples, batches[label], device, repeats) for label, peer in peers.items()}
        for label, path in paths.items():
            results[label] = time_inferrel(embed_command(arguments, model, path), work / "song.wav", seconds, repeats)
        print(name, {label: round(result.speed, 2) for label, result in results.items()}, file=sys.stderr)
        rounds.append(results)
    speeds = {label: statistics.median(each[label].speed for each in rounds) for label in (*peers, *paths)}

    def ratio(ours: str, others: list[str]) -> str:
        value = statistics.median(each[ours].speed / max(each[other].speed for other in others) for each in rounds)
        if not arguments.peak:
            return f"{value:.2f}x"
        return f"{value:.2f}x (cap {0.9 * arguments.peak / cost / max(speeds[each] for each in others):.2f}x)"

    cells = {"Model": name} | ({"G multiply-adds a second of audio": f"{cost / 1e9:.2f}"} if on_cpu else {})
    cells |= {f"PyTorch {label}" if label in peers else label: f"{speed:.1f}" for label, speed in speeds.items()}
    cells["default against F32"] = ratio("default", ["F32"])
    cells["Q8_0 against the faster"] = ratio("Q8_0", list(peers))
    for label in list(speeds)[1:]:
        cells[f"Cosine, {label}"] = f"{cosine(rounds[0][label].song, rounds[0]['F32'].song):.7f}"
    if arguments.frames and isinstance(model, FrameModel):
        print(name, "least cosine of a frame:", least_frame_cosines(arguments, model, paths, work), file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of inferrel")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--device", default="cpu", help="as `inferrel devices` lists it")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, help="of a song; best a multiple of 60")
    parser.add_argument("--repeats", type=int, help="songs timed in a round")
    parser.add_argument("--frames", action="store_true", help="also compare single frames")
    parser.add_argument("--keep", help="a folder in which to keep the models for the next run")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    arguments.torch_device, arguments.bf16, arguments.peak = arguments.device.split(":")[0], True, None
    if arguments.torch_device == "cpu":
        share = bf16_share()
        arguments.bf16 = share > 0.5
        print(f"PyTorch multiplies in BF16 at {share:.2f}x its speed in F32.", "" if arguments.bf16 else "Left out.")
    if arguments.device == "cpu" and platform.machine() == "x86_64":
        arguments.peak = measure_peaks(arguments.program, arguments.threads)["16-bit"]  # with Q8_0 too
        print(f"The peak is {arguments.peak / 1e9:.0f} G multiply-adds a second.")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as work:
            cells = compare(arguments, name, Path(work))
        if name == arguments.models[0]:
            print(f"| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
        print(f"| {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
