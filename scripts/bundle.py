#!/usr/bin/env python3
"""Give an installed inferrel its own copies of the libraries in .deps. `cmake --install` runs this."""

import argparse
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

DEPS = Path(__file__).resolve().parent.parent / ".deps"
ENVIRONMENT = DEPS / "libraries"
PRIVATE = Path("bin" if os.name == "nt" else "lib/inferrel")


def without_checkout(library: bytes) -> bytes:
    """OpenSSL and ncurses would look for settings, and even for code, where the checkout once was."""
    names = b"|".join(re.escape(os.fsencode(path)) for path in {ENVIRONMENT, ENVIRONMENT.resolve()})

    def moved(match: re.Match[bytes]) -> bytes:
        text = re.sub(names, b"/usr", match[0]).replace(b"/usr/share/terminfo", b"/lib/terminfo:/usr/share/terminfo")
        assert len(text) <= len(match[0])
        return text.ljust(len(match[0]), b"\0")

    # Elsewhere, a change would break the library's signature.
    return re.sub(b"(?:%s)[^\0]*" % names, moved, library) if library.startswith(b"\x7fELF") else library


def copy_licences(prefix: Path, libraries: set[str]) -> None:
    """Those of each package that one of these files is from, if the package manager still has them."""
    licences = prefix / "share/licenses/inferrel"
    for installed in [*DEPS.glob("xgrammar/share/licenses"), *ENVIRONMENT.glob("share/licenses")]:
        shutil.copytree(installed, licences, dirs_exist_ok=True)
    for path in (ENVIRONMENT / "conda-meta").glob("*.json"):
        package = json.loads(path.read_text(encoding="utf-8"))
        texts = Path(package.get("extracted_package_dir", path), "info/licenses")
        if texts.is_dir() and any(Path(file).name in libraries for file in package["files"]):
            shutil.copytree(texts, licences / package["name"], dirs_exist_ok=True)


def copy(prefix: Path, paths: list[str]) -> None:
    """Of all the libraries that the program loads, takes those in the folder that is named first."""
    folder, *libraries = map(Path, paths)
    (prefix / PRIVATE).mkdir(parents=True, exist_ok=True)
    ours = [path for path in libraries if path.parent.samefile(folder)]
    for path in ours:
        target = prefix / PRIVATE / path.name
        target.unlink(missing_ok=True)  # a running program may have it mapped
        target.write_bytes(without_checkout(path.read_bytes()))
        target.chmod(0o755)
    # These are only headers, so no library stands for them.
    copy_licences(prefix, {path.name for path in ours} | {"httplib.h", "CLI.hpp", "json.hpp", "Eigen"})


def link(prefix: Path, names: list[str]) -> None:
    """Adds the names without a version, by which a linker knows libraries."""
    for name in names:
        for path in list((prefix / PRIVATE).glob(f"lib{name}.*")):
            plain = path.with_name(f"lib{name}{'.dylib' if path.suffix == '.dylib' else '.so'}")
            if path != plain:
                plain.unlink(missing_ok=True)
                plain.symlink_to(path.name)


def rename(prefix: Path, patchelf: list[str]) -> None:
    """A process loads one library of each name, and Python has an OpenSSL and an SQLite of its own."""
    libraries = [path for path in (prefix / PRIVATE).glob("lib*.so*") if "-inferrel." not in path.name]
    names = {path.name: path.name.replace(".so", "-inferrel.so", 1) for path in libraries}
    changes = [word for old, new in names.items() for word in ("--replace-needed", old, new)]
    for path in libraries:
        subprocess.run([*patchelf, "--set-soname", names[path.name], *changes, path], check=True)
        path.replace(path.with_name(names[path.name]))
    for path in [prefix / "bin/inferrel", *prefix.glob("lib/*.so")]:
        subprocess.run([*patchelf, *changes, path], check=True)


def main() -> None:
    steps = {"copy": copy, "link": link, "rename": rename}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("words", nargs="*", help="the step's further arguments")
    arguments = parser.parse_args()
    steps[arguments.step](arguments.prefix, arguments.words)


if __name__ == "__main__":
    main()
