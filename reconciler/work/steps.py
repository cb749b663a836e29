"""Running a slow command in a worktree, such as `setup` or `verify`, with bounded time and output."""

import os
import select
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

from reconciler.core.frozen import Frozen
from reconciler.core.text import plain, span
from reconciler.host.programs import kill_group, start
from reconciler.keeper import system

KEPT_BYTES = 8000


class Step(Frozen):
    code: int | None
    """None when it could not start or did not end in time. Negative for a signal."""
    ending: str
    """`exited 1`, for a message."""
    output: str = ""
    """The end of what it printed."""


def run_step(
    argv: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    timeout: float,
    started: Callable[[int], None] = lambda pid: None,
) -> Step:
    """Whatever is left of its process group is killed when it ends."""
    try:
        child = start(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        return Step(None, f"could not start: {error.filename or argv[0]}: {error.strerror}")
    assert child.stdout
    with child.stdout:
        try:
            started(child.pid)
            output, ended = _read_until_exit(child.pid, child.stdout.fileno(), time.monotonic() + timeout)
        finally:
            kill_group(child)
    text, code = plain(output.decode(errors="replace")).strip(), child.returncode
    if not ended:
        return Step(None, f"did not end within {span(timeout)}", text)
    return Step(code, f"exited {code}" if code >= 0 else f"was killed by signal {-code}", text)


def _read_until_exit(pid: int, pipe: int, deadline: float) -> tuple[bytes, bool]:
    """The end of the pipe proves nothing: a program may close it early, or leave a child that holds it open."""
    poller, kept, pause = select.poll(), b"", 50
    poller.register(pipe, select.POLLIN)
    while True:
        ended = system.stat(pid) is None
        if poller.poll(0 if ended else pause):
            chunk = os.read(pipe, 2**20)
            kept = (kept + chunk)[-KEPT_BYTES:]
            if not chunk:
                poller.unregister(pipe)
                pause = 2
        elif pause < 50:
            pause += 1
        if ended or time.monotonic() > deadline:
            return kept, ended
