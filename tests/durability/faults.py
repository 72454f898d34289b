"""Ways in which a command is kept from finishing."""

import resource
import subprocess

from support.program import PROGRAM, attempt


def room_for(size):
    """A `preexec_fn` under which no file grows past `size`. Unlike a small disk, it needs no privileges."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def failure_with_room(size, *arguments):
    """The error, which follows the lines of progress."""
    result = attempt(*arguments, preexec_fn=room_for(size))
    assert result.returncode == 1, result.stderr
    return result.stderr.splitlines()[-1]


def kill_when(is_due, *arguments):
    """Whether the command was still running when `is_due()` came true. It is asked without pause."""
    with subprocess.Popen([PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not is_due():
            pass
        process.kill()
    return process.returncode < 0


def files_in(folder):
    """The bytes of each file, by its path within the folder."""
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
