"""Running a turn's program so that nothing it starts outlives the turn.

Agent CLIs run each tool command in a session of its own, so a signal to a process group misses them. The program
therefore runs under a forked minder that adopts its orphans, which makes "everything it started" exact.
"""

import os
import select
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from reconciler.host.state import writing
from reconciler.keeper import system, tree

GRACE = 3.0
"""Between asking a turn's processes to end and killing them."""

_HANDLED = {signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}

Sink = Callable[[bytes], None]


class _TimeIsUp(Exception):
    pass


def run(
    argv: Sequence[str],
    stdin: bytes,
    out: Sink,
    err: Sink,
    *,
    cwd: str,
    env: Mapping[str, str],
    folder: str,
    timeout: float,
    started: Callable[[int], None] | None = None,
    interrupt: int = signal.SIGTERM,
) -> int | None:
    """The exit code (negative for a signal), or None at the time limit, when the program is sent `interrupt`.

    Raises OSError if it cannot be started.
    """
    given = _unnamed_file(folder, stdin)
    (out_read, out_write), (err_read, err_write), (news_read, news_write) = os.pipe(), os.pipe(), os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED)
    minder = 0
    try:
        try:
            if not (minder := os.fork()):
                _mind(argv, cwd, env, (given, out_write, err_write, news_write), timeout, interrupt)
        finally:
            for descriptor in (given, out_write, err_write, news_write):
                os.close(descriptor)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if started:
            started(minder)
        word, _, rest = _relay({out_read: out, err_read: err}, news_read).partition(" ")
    finally:
        if minder:
            # Only matters when the caller was interrupted: the turn then ends as it would at its time limit.
            os.kill(minder, signal.SIGALRM)
            os.waitpid(minder, 0)
        for descriptor in (out_read, err_read, news_read):
            os.close(descriptor)
    if word == "error":
        raise OSError(rest)
    return None if word == "late" else int(rest or -signal.SIGKILL)


def _unnamed_file(folder: str, content: bytes) -> int:
    """Unlike a pipe, a file takes a prompt of any size whether or not the program reads it."""
    path = f"{folder}/.{os.urandom(6).hex()}.tmp"
    with writing(folder), open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b") as file:
        os.unlink(path)
        file.write(content)
        file.flush()
        file.seek(0)
        return os.dup(file.fileno())


def _relay(sinks: dict[int, Sink], news: int) -> str:
    """Pass on output until the minder is gone and the pipes are empty, and return its last word."""
    poller = select.poll()
    for descriptor in (*sinks, news):
        poller.register(descriptor, select.POLLIN)
    word: str | None = None
    while ready := poller.poll(None if word is None else 0):
        for descriptor, _ in ready:
            data = os.read(descriptor, 65536)
            if descriptor == news:
                word = data.decode(errors="replace")
            elif data:
                sinks[descriptor](data)
                continue
            poller.unregister(descriptor)
    return word or ""


def _mind(
    argv: Sequence[str], cwd: str, env: Mapping[str, str], ends: tuple[int, ...], timeout: float, interrupt: int
) -> NoReturn:
    *streams, news = ends
    word = ""
    try:
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        # The caller's locks and sockets must end with the caller.
        system.closing(3, news)()
        system.closing(news + 1, os.sysconf("SC_OPEN_MAX"))()
        signal.set_wakeup_fd(-1)
        system.Self().adopt_orphans()
        os.chdir(cwd)
        os.environ["PATH"] = env.get("PATH", os.defpath)
        defaults = (*_HANDLED, signal.SIGPIPE, signal.SIGXFSZ)
        program = os.posix_spawnp(argv[0], tuple(argv), env, setsigmask=(), setsigdef=defaults)
        word = _await(program, timeout)
        _end_descendants(program, interrupt)
    except (OSError, ValueError) as error:
        word = word or f"error {error}"
    finally:
        with suppress(OSError):
            os.write(news, word.encode(errors="replace"))
        os._exit(0)


def _await(program: int, timeout: float) -> str:
    """Reap until the program ends. Other signals stay blocked: a stop signals the whole tree, and we report on it."""

    def ring(*_: object) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})
        raise _TimeIsUp

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, min(max(timeout, 0.001), 1e8))
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGALRM})
        while (ended := os.wait())[0] != program:
            pass
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})
    except _TimeIsUp:
        return "late"
    return f"exit {os.waitstatus_to_exitcode(ended[1])}"


def _end_descendants(program: int, interrupt: int) -> None:
    deadline = time.monotonic() + GRACE
    asked: set[int] = set()
    while _has_children() and (late := time.monotonic() - deadline) < GRACE:
        for pid, born in tree.descendants(os.getpid(), home="").items():
            if late > 0 or pid not in asked:
                asked.add(pid)
                tree.send(pid, born, signal.SIGKILL if late > 0 else interrupt if pid == program else signal.SIGTERM)
        time.sleep(0.02)


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True
