#!/usr/bin/env python3
"""Install into .deps/NAME the conda-forge packages of environments/NAME.txt, or one library, unless they are there."""

import argparse
import asyncio
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parent.parent
DEPS = ROOT / ".deps"
CHANNEL = "conda-forge"
PYPI = "pypi:"
XGRAMMAR = "xgrammar==0.2.8 --hash=sha256:8305646fd2b319d6c3003f51a1665e54cbbe9cba1fb636bc41d0b46434ccbb80"


def import_rattler() -> ModuleType:
    """py-rattler is the conda project's solver, and pip can fetch it."""
    target = DEPS / "rattler"
    if not target.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", target, "py-rattler"], check=True)
    sys.path.insert(0, str(target))
    return importlib.import_module("rattler")


def install_with_rattler(specs: list[str], prefix: Path) -> None:
    """For machines with no conda client."""
    rattler = import_rattler()

    async def install() -> None:
        matches = [rattler.MatchSpec(spec) for spec in specs]
        records = await rattler.solve([CHANNEL], matches, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(install())


def stamp_of(prefix: Path, recipe: str) -> Path:
    """The file whose presence says that this recipe was installed to its end."""
    return prefix / f"installed-{zlib.crc32(recipe.encode()):08x}.txt"


def ensure_httplib() -> None:
    """For Windows, whose libraries are MSYS2's but for this one. It is a header, so any platform's package will do."""
    lines = (ROOT / "environments" / "libraries.txt").read_text(encoding="utf-8").splitlines()
    (spec,) = (line for line in lines if line.startswith("cpp-httplib"))
    prefix = DEPS / "httplib"
    stamp = stamp_of(prefix, spec)
    if stamp.exists():
        return
    shutil.rmtree(prefix, ignore_errors=True)
    rattler = import_rattler()

    async def install() -> None:
        (records,) = await rattler.Gateway().query([CHANNEL], ["linux-64"], [spec], recursive=False)
        await rattler.install([max(records, key=lambda record: record.version)], prefix, show_progress=False)

    asyncio.run(install())
    stamp.write_text(spec, encoding="utf-8")


def ensure_xgrammar() -> None:
    """No package has XGrammar's C++ library, so it is built from the source archive on PyPI."""
    project = ROOT / "cmake" / "xgrammar"
    prefix = DEPS / "xgrammar"
    stamp = stamp_of(prefix, XGRAMMAR + (project / "CMakeLists.txt").read_text(encoding="utf-8"))
    if stamp.exists():
        return
    print(f"Building XGrammar into {prefix}, which takes a few minutes", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)

        def run(*command: object) -> None:
            subprocess.run([str(word) for word in command], check=True, cwd=work, stdout=subprocess.DEVNULL)

        (work / "wanted.txt").write_text(XGRAMMAR, encoding="utf-8")
        run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "xgrammar", "-r", "wanted.txt")
        (archive,) = work.glob("*.tar.gz")
        run("cmake", "-E", "tar", "xf", archive)
        source = work / archive.name.removesuffix(".tar.gz")
        run("cmake", "-S", project, "-B", "build", f"-DSOURCE:PATH={source}", f"-DCMAKE_INSTALL_PREFIX={prefix}")
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or cores
        run("cmake", "--build", "build", "--target", "install", "--parallel", jobs)
    stamp.write_text(XGRAMMAR, encoding="utf-8")


def ensure(name: str) -> None:
    lines = (ROOT / "environments" / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    specs = [line for line in lines if line and not line.startswith("#")]
    prefix = DEPS / name
    stamp = stamp_of(prefix, " ".join(specs))
    if stamp.exists():
        return
    print(f"Installing {name} from {CHANNEL} into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    wheels = [spec.removeprefix(PYPI) for spec in specs if spec.startswith(PYPI)]
    packages = [spec for spec in specs if not spec.startswith(PYPI)]
    if client := shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda"):
        options = ["--yes", "--quiet", "--override-channels", "--channel", CHANNEL, "--prefix", str(prefix)]
        subprocess.run([client, "create", *options, *packages], check=True, stdout=sys.stderr)
    else:
        install_with_rattler(packages, prefix)
    if wheels:
        python = prefix / ("python.exe" if os.name == "nt" else "bin/python")
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", *wheels], check=True)
    stamp.write_text("\n".join(specs), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    environments = sorted(path.stem for path in (ROOT / "environments").glob("*.txt"))
    parser.add_argument("names", nargs="+", choices=[*environments, "httplib", "xgrammar"])
    for name in parser.parse_args().names:
        if name == "xgrammar":
            ensure_xgrammar()
        elif name == "httplib":
            ensure_httplib()
        else:
            ensure(name)


if __name__ == "__main__":
    main()
