#!/usr/bin/env python3
"""Install the conda-forge packages of environments/NAME.txt into .deps/NAME, unless they are there."""

import argparse
import asyncio
import importlib
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEPS = ROOT / ".deps"
CHANNEL = "conda-forge"


def install_with_rattler(specs: list[str], prefix: Path) -> None:
    """For machines with no conda client: py-rattler is the conda project's solver, and pip can fetch it."""
    target = DEPS / "rattler"
    if not target.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", target, "py-rattler"], check=True)
    sys.path.insert(0, str(target))
    rattler = importlib.import_module("rattler")

    async def install() -> None:
        matches = [rattler.MatchSpec(spec) for spec in specs]
        records = await rattler.solve([CHANNEL], matches, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(install())


def ensure(name: str) -> None:
    lines = (ROOT / "environments" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    specs = [line for line in lines if line and not line.startswith("#")]
    prefix = DEPS / name
    stamp = prefix / f"installed-{zlib.crc32(' '.join(specs).encode()):08x}.txt"
    if stamp.exists():
        return
    print(f"Installing {name} from {CHANNEL} into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    if client := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        options = ["--yes", "--quiet", "--override-channels", "--channel", CHANNEL, "--prefix", str(prefix)]
        subprocess.run([client, "create", *options, *specs], check=True, stdout=sys.stderr)
    else:
        install_with_rattler(specs, prefix)
    stamp.write_text("\n".join(specs), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=sorted(path.stem for path in (ROOT / "environments").glob("*.txt")))
    for name in parser.parse_args().names:
        ensure(name)


if __name__ == "__main__":
    main()
