"""Shows how far a download or an indexing has come, where somebody is watching."""

import sys

_shown = ""


def show(task: str, done: int, total: int) -> None:
    global _shown
    line = f"{task}: {100 * done // total if total else 100}%"
    if line != _shown and sys.stderr and sys.stderr.isatty():
        harmless = "".join(filter(str.isprintable, line))  # a file's name must not steer the terminal
        print(f"\r{harmless}", end="\n" if done >= total else "", file=sys.stderr, flush=True)
    _shown = line
