"""Waiting for processes to end, by pidfd where the system has them and by polling where it does not."""

import os
import select
import selectors
import time
from collections.abc import Collection

lazy import psutil

from reconciler.host.limits import raise_open_files
from reconciler.keeper.system import open_pidfd
from reconciler.keeper.tree import is_alive

Process = tuple[int, int]
"""A pid and a start time."""

_SPARE_DESCRIPTORS = 48


class ExitWatch:
    """Readable when a watched process of some unit has ended."""

    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._open: dict[str, dict[Process, int]] = {}
        self._room = raise_open_files() - _SPARE_DESCRIPTORS

    def fileno(self) -> int:
        return self._selector.fileno()

    def watch(self, unit: str, processes: Collection[Process]) -> bool:
        """Watch just these for the unit. False when one cannot be watched or is gone: then look again soon."""
        held = self._open.setdefault(unit, {})
        for process in held.keys() - set(processes):
            self._drop(held.pop(process))
        for process in set(processes) - held.keys():
            if len(self._selector.get_map()) >= self._room or (descriptor := open_pidfd(process[0])) is None:
                return False
            if not is_alive(*process):
                os.close(descriptor)
                return False
            held[process] = descriptor
            self._selector.register(descriptor, selectors.EVENT_READ, unit)
        if not held:
            del self._open[unit]
        return True

    def ended(self) -> set[str]:
        """The units that have lost a process. They are no longer watched."""
        units = {key.data for key, _ in self._selector.select(0)}
        for unit in units:
            self.watch(unit, ())
        return units

    def _drop(self, descriptor: int) -> None:
        self._selector.unregister(descriptor)
        os.close(descriptor)


def wait_for_exit(child: int, timeout: float) -> None:
    """Wait until our own child has ended, without reaping it, or until the time is up."""
    descriptor = open_pidfd(child)
    if descriptor is None:
        deadline = time.monotonic() + timeout
        while psutil.Process(child).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
            time.sleep(0.005)
        return
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    try:
        poller.poll(min(timeout * 1000, 2**31 - 1))
    finally:
        os.close(descriptor)
