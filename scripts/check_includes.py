#!/usr/bin/env python3
"""Check what each folder of src includes, so that dependencies run one way and only base knows the system."""

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"

CORE = {
    "base": set(),
    "loading": set(),
    "text": {"loading"},
    "audio": set(),
    "graph": {"loading"},
    "layers": {"graph", "loading"},
    "architectures": {"layers", "graph", "loading", "audio"},
    "backends": {"graph"},
    "memory": {"graph"},
}
# Besides these, every folder may include itself and base.
ALLOWED: dict[str, set[str]] = {
    **CORE,
    "engine": set(CORE),
    "convert": {"architectures", "text", "loading"},
    "mpi": {"engine"},
    "index": {*CORE, "engine"},
    "server": {*CORE, "engine"},
    "capi": {*CORE, "engine", "index", "server", "inferrel"},
    "cli": {*CORE, "engine", "convert", "index", "server"},
}
# The C++ library aside, these are the only foreign headers outside base.
PORTABLE = re.compile(
    r"(CLI|Eigen|unsupported|fmt|hwy|nlohmann|openssl|xgrammar)/.*|(cublas|cuda).*"
    r"|(httplib|immintrin|mpi|pcre2|soxr|sqlite3|utf8proc)\.h|sndfile\.hh|(?!csignal)\w+"
)
SYSTEM_MACRO = re.compile(r"\b(?:_WIN32|_WIN64|__APPLE__|__linux__|__unix__|__MINGW\w+|HWY_OS_\w+)\b")


def violations(source: Path) -> list[str]:
    found = []
    for path in sorted(path for path in source.rglob("*") if path.suffix in {".h", ".cpp", ".cuh", ".cu"}):
        folder = path.relative_to(source).parts[0]
        if folder not in ALLOWED:
            found.append(f"{path}: {folder} has no rule; add one to {Path(__file__).name}")
            continue
        text = path.read_text(encoding="utf-8")
        for bracket, header in re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', text, re.MULTILINE):
            target = header.split("/")[0]
            ours = bracket == '"' or (target in ALLOWED and "/" in header)  # <memory> is not our memory/
            is_private = folder != "base" and target == "base" and header.count("/") > 1  # to one system
            if ours and (".." in header or is_private or target not in {folder, "base", *ALLOWED[folder]}):
                found.append(f"{path}: {folder} may not include {header}")
            if not ours and folder != "base" and not PORTABLE.fullmatch(header):
                found.append(f"{path}: {header} is not known to be on every system; use it through src/base")
        if folder != "base" and (macro := SYSTEM_MACRO.search(text)):
            found.append(f"{path}: {macro[0]} is for src/base, which keeps all that depends on the system")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(SOURCE)) or 0)
