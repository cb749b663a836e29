"""Advisory locks. The kernel drops them when their holder dies, and their files are never deleted."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reconciler.core.reasons import FleetError, Reason
from reconciler.host.state import writing


def try_lock(path: str, shared: bool = False) -> int | None:
    """The descriptor that holds the lock until it is closed, or None when someone else has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: str, shared: bool = False) -> bool:
    """Whether someone holds it exclusively or, with `shared`, at all. Creates nothing."""
    try:
        with open(path, "rb") as probe:
            fcntl.flock(probe, (fcntl.LOCK_EX if shared else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


@contextmanager
def locked(path: str, timeout: float | None = None, refusal: Callable[[], FleetError] | None = None) -> Iterator[None]:
    """Hold the lock exclusively. A timeout keeps a stopped holder from hanging everyone else."""
    with writing(path):
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        deadline = time.monotonic() + (timeout or 0)
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if timeout is None else fcntl.LOCK_NB))
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    if refusal:
                        raise refusal() from None
                    raise FleetError(
                        Reason.BUSY,
                        f"another fleet process has held {path} for over {timeout:g}s",
                        "Let it finish, or continue it if it is suspended, and try again.",
                    ) from None
                time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)
