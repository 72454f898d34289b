"""The `inferrel` command: the package's own copy of the program, which here can also import Parquet."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(__file__).parent / "bin" / ("inferrel.exe" if sys.platform == "win32" else "inferrel")


def take_parquet(arguments: list[str]) -> Path | None:
    """If `--import` names Parquet, has it name standard input instead."""
    for place, word in enumerate(arguments):
        flag, _, value = word.partition("=")
        if flag != "--import" or "index" not in arguments[:place]:
            continue
        words = 1 if "=" in word else 2
        path = value if words == 1 else "".join(arguments[place + 1 : place + 2])
        if os.path.isdir(path) or path.lower().endswith(".parquet"):
            arguments[place : place + words] = ["--import", "-"]
            return Path(path)
    return None


def import_parquet(path: Path, arguments: list[str]) -> int:
    try:
        import pyarrow
        import pyarrow.dataset
    except ImportError:
        sys.exit("inferrel: reading Parquet needs pyarrow; install it with pip")
    try:
        batches = pyarrow.dataset.dataset(path, format="parquet").to_batches(batch_size=64, fragment_readahead=1)
        with subprocess.Popen([PROGRAM, *arguments], stdin=subprocess.PIPE) as program:
            assert program.stdin
            try:
                # If the program has left, it has said why.
                with contextlib.suppress(BrokenPipeError):
                    for batch in batches:
                        lines = (f"{json.dumps(row, default=str)}\n" for row in batch.to_pylist())
                        program.stdin.write("".join(lines).encode())
            except BaseException:
                program.kill()  # or it would take the end of its input for that of the records
                raise
            program.communicate()
    except (OSError, pyarrow.ArrowException) as error:
        reason = "there is no such file" if isinstance(error, FileNotFoundError) else " ".join(str(error).split())
        sys.exit(f"inferrel: cannot read {path} as Parquet: {reason}")
    return program.returncode


def main() -> int:
    arguments = sys.argv[1:]
    if parquet := take_parquet(arguments):
        try:
            return import_parquet(parquet, arguments)
        except KeyboardInterrupt:
            return 130
    if sys.platform == "win32":
        signal.signal(signal.SIGINT, lambda *_: None)  # the program gets it too, and may go on
        return subprocess.call([PROGRAM, *arguments])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that
    os.execv(PROGRAM, [str(PROGRAM), *arguments])


if __name__ == "__main__":
    sys.exit(main())
