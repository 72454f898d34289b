#!/usr/bin/env python3
"""Name the first layer of a decoder whose output in inferrel departs from that in transformers.

Run it with the oracles' Python. Arguments after FOLDER, such as --plugin FILE, go to inferrel.
"""

import argparse
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

np, torch, transformers = map(importlib.import_module, ["numpy", "torch", "transformers"])


def reference_stages(folder: Path, count: int) -> tuple[list[int], list[Any]]:
    """Some random tokens, and for them the embedding, each layer's output, and the logits."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    config = model.config.get_text_config()
    tokens = np.random.default_rng(0).integers(0, config.vocab_size, count).tolist()
    # Hooks, since the last of `hidden_states` has been through the final norm.
    layers = next(
        module
        for module in model.get_decoder().modules()
        if isinstance(module, torch.nn.ModuleList) and len(module) == config.num_hidden_layers
    )
    stages = []
    layers[0].register_forward_pre_hook(
        lambda _, given, named: stages.append(given[0] if given else named["hidden_states"]), with_kwargs=True
    )
    for layer in layers:
        layer.register_forward_hook(lambda _, __, out: stages.append(out[0] if isinstance(out, tuple) else out))
    with torch.no_grad():
        logits = model(torch.tensor([tokens]), use_cache=False).logits
    return tokens, [stage[0].numpy() for stage in [*stages, logits]]


def our_stages(command: list[str], layers: int) -> Iterator[tuple[str, Any]]:
    stages = {"the embedding": ["--hidden-state", "0"]}
    stages |= {f"layer {layer}": ["--hidden-state", str(layer + 1)] for layer in range(layers)}
    stages["the final norm and head"] = []
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "stage.npy"
        for name, flags in stages.items():
            if status := subprocess.run([*command, *flags, "-o", output]).returncode:
                sys.exit(status)
            yield name, np.load(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--inferrel", type=Path, default=Path(__file__).resolve().parent.parent / "build/inferrel")
    parser.add_argument("--length", type=int, default=100, help="tokens to try")
    parser.add_argument("--tolerance", type=float, default=1e-4, help="as a share of the standard deviation")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("flags", nargs=argparse.REMAINDER)
    options = parser.parse_args()

    tokens, expected = reference_stages(options.folder, options.length)
    command = [str(options.inferrel), "logits", str(options.folder), "--tokens", ",".join(map(str, tokens))]
    ours = our_stages([*command, "--precision", "f32", *options.flags], len(expected) - 2)
    for (name, actual), reference in zip(ours, expected):
        errors = np.abs(actual - reference).max(axis=1) / reference.std()
        print(f"{name}: largest error {errors.max():.1e} of a standard deviation")
        if (wrong := np.flatnonzero(~(errors < options.tolerance))).size:
            sys.exit(f"The first to depart is {name}, from position {wrong[0]} on.")
    print("Every layer agrees.")


if __name__ == "__main__":
    main()
