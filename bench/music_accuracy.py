#!/usr/bin/env python3
"""Compare frames, and their mean, with PyTorch's in F32, on trained weights, whose outliers random ones lack.

The model is wav2vec 2.0, a speech encoder that has MERT's architecture and size. Give it WAV files, or let it hear
synthetic music.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
import transformers
from music import cosine
from music_models import standardized, synthetic_music, watched, write_folder

RATE = 16000
SETTINGS = {"default": [], "Q8_0": ["-q", "Q8_0"], "Q4_K_M": ["-q", "Q4_K_M"], "F32": ["--precision", "f32"]}
LAYERS = (6, 12)


def read(path: str) -> torch.Tensor:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return torch.from_numpy(soxr.resample(samples.mean(axis=1), rate, RATE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of inferrel")
    parser.add_argument("files", nargs="*", help="of at most 30 seconds")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    model = transformers.Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h").eval()
    recordings = [read(path) for path in arguments.files] or [synthetic_music(10 * RATE, RATE)]
    states = [watched(model.encoder.layers, lambda x=x: model(standardized(x)[None])) for x in recordings]

    print("| 1 - cosine |", *(f"Layer {layer}: mean of the frames | Worst frame |" for layer in LAYERS))
    print("|---" * (1 + 2 * len(LAYERS)) + "|")
    with tempfile.TemporaryDirectory() as work:
        config = {**model.config.to_dict(), "architectures": ["HubertModel"], "model_type": "hubert"}
        folder = write_folder(
            Path(work), model.state_dict(), config=config, preprocessor_config={"sampling_rate": RATE}
        )
        files = [f"{work}/{index}.wav" for index in range(len(recordings))]
        for file, samples in zip(files, recordings):
            soundfile.write(file, samples.numpy(), RATE, "FLOAT")
        command = [arguments.program, "embed", folder, *files, "--frames", "--device", arguments.device]
        for label, flags in SETTINGS.items():
            cells = []
            for layer in LAYERS:
                output = f"{work}/frames.npy"
                subprocess.run([*command, *flags, "--layer", str(layer), "-o", output], check=True, capture_output=True)
                expected = torch.cat([each[layer][0] for each in states])
                ours = torch.from_numpy(np.load(output))
                cells += [f"{1 - cosine(*pair):.0e}" for pair in ((ours.mean(0), expected.mean(0)), (ours, expected))]
            print(f"| {label} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
