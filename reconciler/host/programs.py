"""Running short helper programs, and this package's own long-lived ones."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NoReturn
from weakref import WeakSet
lazy from shlex import join
lazy from tempfile import TemporaryFile

from reconciler.host.exits import wait_for_exit
lazy from reconciler.keeper.libc import memory_file

_children: WeakSet[subprocess.Popen[bytes]] = WeakSet()


def own_program(module: str, *arguments: str) -> tuple[str, ...]:
    """Argv for one of our modules. The flags keep a repository's files and PYTHON* variables from replacing it."""
    return (sys.executable, "-E", "-P", "-m", module, *arguments)


def extra_fix(extra: str) -> str:
    """How to add an extra to this very installation, whether it came from a checkout, a wheel or a git URL."""
    command = join([sys.executable, "-m", "pip", "install", f"fleet-reconciler[{extra}]"])
    return f"Run `{command}`, or install fleet again with that extra."


def start(argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a helper in a session of its own, where it has no terminal to prompt on, and no Ctrl-C reaches it."""
    _children.add(child := subprocess.Popen(argv, start_new_session=True, **options))
    return child


def leave(code: int) -> NoReturn:
    """Exit at once, without waiting for threads. Helpers get TERM, as nothing would hold them to their time limits."""
    for child in list(_children):
        if child.returncode is None:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGTERM)
    os._exit(code)


def run(
    argv: Sequence[str],
    timeout: float,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> subprocess.CompletedProcess[str]:
    """At the time limit, kill its process group and raise TimeoutExpired.

    Output goes to unnamed files, so a daemon that the program leaves behind cannot keep the caller waiting.
    """
    with _unnamed_file() as given, _unnamed_file() as out, _unnamed_file() as err:
        given.write(stdin.encode(errors="surrogateescape"))
        given.seek(0)
        child = start(argv, cwd=cwd, env=env, stdin=given, stdout=out, stderr=err)
        try:
            _wait(child, timeout)
        finally:
            if child.returncode is None:
                kill_group(child)
        out.seek(0)
        err.seek(0)
        texts = (stream.read().decode(errors="surrogateescape") for stream in (out, err))
        return subprocess.CompletedProcess(argv, child.returncode, *texts)


def kill_group(child: subprocess.Popen[bytes]) -> None:
    """End a child that leads its own session. Until it is reaped, its pid cannot come to mean a stranger."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _unnamed_file() -> IO[bytes]:
    """In memory where the system can: on a full disk, a program's answer and its complaint would both be lost."""
    if sys.platform == "linux":
        return open(memory_file(), "r+b")
    return TemporaryFile()


def _wait(child: subprocess.Popen[bytes], timeout: float) -> None:
    """Popen.wait polls with growing pauses when given a timeout, which can double the time of a quick program."""
    wait_for_exit(child.pid, timeout)
    child.wait(0.05)
