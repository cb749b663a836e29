"""Waking whoever waits on a stream, with no polling and no server.

Each waiter has a FIFO of its own in the stream's folder, and a ring writes a byte to each. A ring only says "look
again": what happened is in the database. A writer opens the FIFOs before it commits, so if it is killed between the
commit and the ring, the kernel hangs up on the waiters, which wakes them all the same.
"""

import errno
import os
import select
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from reconciler.core import names
from reconciler.host.state import StateDir, writing

EVERYTHING = "+"
"""The stream that rings at every change to the database. No unit has this name."""


class Bell:
    """Make it, look, wait, and look again: in that order no ring is missed."""

    def __init__(self, state: StateDir, stream: str) -> None:
        folder, name = _folder(state, stream), os.urandom(6).hex()
        self._path = f"{folder}/{name}"
        with writing(folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
            # A ringer removes any FIFO that has no reader, so this one gets its name only once it has one.
            os.mkfifo(f"{folder}/.{name}", 0o600)
            self._descriptor = os.open(f"{folder}/.{name}", os.O_RDONLY | os.O_NONBLOCK)
            os.rename(f"{folder}/.{name}", self._path)

    def fileno(self) -> int:
        """Readable after a ring, until `clear`. For poll and select; epoll would lose track of it."""
        return self._descriptor

    def clear(self) -> None:
        with suppress(BlockingIOError):
            while os.read(self._descriptor, 4096):
                pass
            # Only a new descriptor forgets that the last writer hung up.
            try:
                fresh = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
            except OSError:
                time.sleep(0.5)  # The bell goes on ringing, so its waiter polls until one can be had.
                return
            os.dup2(fresh, self._descriptor, inheritable=False)
            os.close(fresh)

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it rang before the time was up."""
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        rang = bool(poller.poll(None if timeout is None else min(max(timeout, 0) * 1000, 2**31 - 1)))
        if rang:
            self.clear()
        return rang

    def close(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        os.close(self._descriptor)

    def __enter__(self) -> Bell:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def ring(state: StateDir, stream: str) -> bool:
    """Whether anybody waits on the stream. Never blocks and never fails."""
    heard = False
    for descriptor in _waiters(state, stream):
        heard = True
        with suppress(OSError):
            os.write(descriptor, b"!")
        os.close(descriptor)
    return heard


def promise(state: StateDir, streams: Iterable[str]) -> Callable[[], None]:
    """The streams are rung when the result is called, or when this process dies."""
    held = [descriptor for stream in streams for descriptor in _waiters(state, stream)]

    def keep() -> None:
        for descriptor in held:
            os.close(descriptor)
        for stream in streams:
            ring(state, stream)

    return keep


def _folder(state: StateDir, stream: str) -> str:
    return state.file(f"bells/{names.slug(stream)}")


def _waiters(state: StateDir, stream: str) -> Iterator[int]:
    folder = _folder(state, stream)
    try:
        paths = [f"{folder}/{name}" for name in os.listdir(folder) if not name.startswith(".")]
    except OSError:
        return
    for path in paths:
        try:
            yield os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO:
                with suppress(OSError):
                    os.unlink(path)
