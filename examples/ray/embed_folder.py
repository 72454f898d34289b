"""Embeds a folder of recordings or texts to Parquet, on a Ray cluster whose workers all see the folder.

Then: inferrel index MODEL FOLDER --import OUTPUT
"""

import argparse
from pathlib import Path

import ray
from inferrel.ray import EmbedFiles

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model")
parser.add_argument("folder", type=Path)
parser.add_argument("pattern", help="which files to take, such as '*.flac'")
parser.add_argument("output", help="a new folder, for the Parquet files")
parser.add_argument("--workers", type=int, default=2)
parser.add_argument("--cores", type=int, default=1, help="for each worker")
arguments = parser.parse_args()

folder = arguments.folder.resolve()
names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob(arguments.pattern) if path.is_file())
if not names:
    parser.error(f"no file in {folder} matches {arguments.pattern}")

# A block is the work that is done again if its worker dies.
files = ray.data.from_items([{"file": name} for name in names], override_num_blocks=1 + len(names) // 64)
records = files.map_batches(
    EmbedFiles,
    fn_constructor_args=(arguments.model, folder),
    batch_size=64,
    compute=ray.data.ActorPoolStrategy(size=arguments.workers),
    num_cpus=arguments.cores,
)
records.write_parquet(arguments.output, mode=ray.data.SaveMode.ERROR)
