"""Ending a turn that has outlived its listener, so that it never runs beside its replay.

A keeper does this when its unit dies. This is for when the keeper was killed too.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.state import StateDir, read_json, write_json
from reconciler.keeper import system, tree

VERSION = 1
_GRACE = 3.0


class _Root(Frozen):
    boot: str
    pid: int
    born: int


@contextmanager
def recording(folder: str) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with the pid at the root of a turn's processes."""

    def record(pid: int) -> None:
        if found := system.stat(pid):
            write_json(f"{folder}/turn.json", VERSION, _Root(system.boot(), pid, found[1]))

    yield record
    with suppress(OSError):
        os.unlink(f"{folder}/turn.json")


def end(state: StateDir, unit: str) -> None:
    """Call it while holding the unit's turn lock: a turn on record is then known to have no listener."""
    stored = read_json(f"{state.unit(unit)}/turn.json", VERSION, _Root)
    if not stored or stored.boot != system.boot():
        return
    root, born = stored.pid, stored.born
    began, asked = time.monotonic(), set()
    while tree.is_alive(root, born):
        if (waited := time.monotonic() - began) > 2 * _GRACE:
            message = f"process {root}, a turn of an earlier listener, does not end"
            raise FleetError(Reason.CANNOT_STOP, message, "No turn begins until it has.")
        # The root adopts orphans, so it goes last.
        for pid, start in (tree.descendants(root, state.path) or {root: born}).items():
            if waited > _GRACE or pid not in asked:
                asked.add(pid)
                tree.send(pid, start, signal.SIGKILL if waited > _GRACE else signal.SIGTERM, signal.SIGCONT)
        time.sleep(0.02)
