#!/usr/bin/env python3
"""Time the music models beside PyTorch, at their published sizes with random weights, and print the ratios.

Speeds are seconds of audio per second, from samples to a song's vector. inferrel is timed between the lines that
`embed` prints, so it pays for reading WAV files, and not for loading the model. The engines take turns, and a ratio is
the median over the rounds of the ratio within a round. Cosines are against PyTorch in F32.
"""

import argparse
import copy
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from music_models import MODELS, FrameModel, Music, synthetic_music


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
    expected = model.states(clips.to(arguments.device))[-1][0]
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
    return model.to(arguments.device), paths


def compare(arguments: argparse.Namespace, name: str, work: Path) -> str:
    on_cpu = arguments.device == "cpu"
    model, paths = prepare(arguments, name, work)
    seconds = arguments.seconds or (480 if not on_cpu else 120 if name == "clap" else max(20, model.clip_seconds))
    repeats = arguments.repeats or (2 if on_cpu else 12)
    samples = write_song(work / "song.wav", seconds, model.rate)
    peers = {"F32": model, "BF16": copy.deepcopy(model).bfloat16()}

    # Each type takes the batch that suits it. Trying them also warms it up.
    clips = seconds // model.clip_seconds
    sizes = sorted({min(size, clips) for size in ((1, 4) if on_cpu else (4, 16, 96))})
    batches = {}
    for label, peer in peers.items():
        speeds = {}
        for size in sizes:
            part = samples[: size * model.clip_seconds * model.rate]
            tries = 1 if on_cpu and label == "F32" else 2
            speeds[size] = max(time_pytorch(peer, part, size, arguments.device, 1).speed for _ in range(tries))
        batches[label] = max(speeds, key=speeds.__getitem__)

    rounds: list[dict[str, Result]] = []
    for _ in range(arguments.rounds):
        results = {}
        for (label, peer), (ours, path) in zip(peers.items(), paths.items()):
            peer_repeats = 1 if on_cpu and label == "F32" else repeats
            results[label] = time_pytorch(peer, samples, batches[label], arguments.device, peer_repeats)
            results[ours] = time_inferrel(embed_command(arguments, model, path), work / "song.wav", seconds, repeats)
        print(name, {label: round(result.speed, 1) for label, result in results.items()}, file=sys.stderr)
        rounds.append(results)

    def ratio(ours: str, *others: str) -> float:
        return statistics.median(each[ours].speed / max(each[other].speed for other in others) for each in rounds)

    cells = [f"{statistics.median(each[label].speed for each in rounds):.1f}" for label in (*peers, *paths)]
    cells += [f"{ratio('default', 'F32'):.2f}x", f"{ratio('Q8_0', 'F32', 'BF16'):.2f}x"]
    cells += [f"{cosine(rounds[0][label].song, rounds[0]['F32'].song):.6f}" for label in ("BF16", *paths)]
    if arguments.frames and isinstance(model, FrameModel):
        print(name, "least cosine of a frame:", least_frame_cosines(arguments, model, paths, work), file=sys.stderr)
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of inferrel")
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, help="of a song; best a multiple of 60")
    parser.add_argument("--repeats", type=int, help="songs timed in a round")
    parser.add_argument("--frames", action="store_true", help="also compare single frames")
    parser.add_argument("--keep", help="a folder in which to keep the models for the next run")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.set_grad_enabled(False)
    print(
        "| Model | PyTorch F32 | BF16 | inferrel | Q8_0 | Against F32 | Q8_0 against the faster | Cosine: BF16 | inferrel | Q8_0 |"
    )
    print("|---" * 10 + "|")
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as work:
            print(compare(arguments, name, Path(work)), flush=True)


if __name__ == "__main__":
    main()
