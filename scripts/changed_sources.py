#!/usr/bin/env python3
"""Print the sources through which clang-tidy sees all that has changed since a commit: each changed one, and one that
includes each changed header. Prints nothing, which means all, if the commit is unknown or the rules have changed."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def git(*words: str) -> list[str]:
    return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True, check=True).stdout.splitlines()


def includers() -> dict[str, list[str]]:
    """By the header's name as they spell it."""
    found: dict[str, list[str]] = {}
    for name in git("ls-files", "*.c", "*.cpp", "*.cu", "*.h", "*.hpp", "*.cuh"):
        for header in re.findall(r'#include ["<](.+?)[">]', (ROOT / name).read_text(encoding="utf-8")):
            found.setdefault(header, []).append(name)
    return found


def sources_with(name: str, users: dict[str, list[str]], seen: set[str]) -> set[str]:
    if name.endswith((".c", ".cpp")):
        return {name}
    seen.add(name)
    parts = name.split("/")
    direct = {user for start in range(len(parts)) for user in users.get("/".join(parts[start:]), [])}
    return {source for user in sorted(direct) if user not in seen for source in sources_with(user, users, seen)}


def main() -> None:
    try:
        changed = git("diff", "--name-only", "--diff-filter=d", sys.argv[1], "--")
    except (subprocess.CalledProcessError, FileNotFoundError):
        return
    if ".clang-tidy" in changed or "environments/linters.txt" in changed:
        return
    users = includers()
    chosen: set[str] = set()
    for sources in sorted((sources_with(name, users, set()) for name in changed), key=len):
        if sources and not sources & chosen:
            chosen.add(min(sources))
    print("\n".join(sorted(chosen)))


if __name__ == "__main__":
    main()
