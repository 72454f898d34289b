#!/usr/bin/env python3
"""Check that each folder of src includes only what it may, so that dependencies run one way."""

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
    "index": {*CORE, "engine"},
    "server": {*CORE, "engine"},
    "cli": {*CORE, "engine", "convert", "index", "server"},
}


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
            if ours and (".." in header or target not in {folder, "base", *ALLOWED[folder]}):
                found.append(f"{path}: {folder} may not include {header}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(violations(SOURCE)) or 0)
