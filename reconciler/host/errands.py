"""Work that must neither delay a command nor end with it, such as telling the owner something.

An errand is one of our modules, run in a session of its own. Its starter takes the errand's lock and hands it over,
so any number of calls in a row start one process.
"""

import os
from collections.abc import Callable, Mapping, Sequence
lazy import subprocess
lazy import threading

from reconciler.host.locks import try_lock
lazy from reconciler.host.programs import own_program

_LOCK = 0
"""The lock travels as standard input: the one descriptor that every way of starting a program replaces."""


def start(lock: str, module: str, arguments: Sequence[str], env: Mapping[str, str]) -> None:
    """Does nothing when the errand is running. It looks for more work before it ends."""
    held = try_lock(lock)
    if held is None:
        return
    try:
        quiet = subprocess.DEVNULL
        argv = own_program(module, *arguments)
        child = subprocess.Popen(argv, cwd="/", env=env, stdin=held, stdout=quiet, stderr=quiet, start_new_session=True)
    finally:
        os.close(held)
    threading.Thread(target=child.wait, daemon=True).start()


def serve(lock: str, waiting: Callable[[], object], work: Callable[[], None]) -> None:
    """The errand's own side: work until nothing is waiting."""
    held: int | None = os.dup(_LOCK)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), _LOCK)
    while held is not None:
        work()
        os.close(held)
        # Whoever added work just now found the lock taken, and started nobody.
        held = try_lock(lock) if waiting() else None
