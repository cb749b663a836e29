"""The one outside observer, the same for every tool. It sleeps in the kernel, so it takes no core from them.

Each unit's program is a hard link, under the unit's name, to a copy of `sleep` or `echo`. Executing a file opens it,
and inotify reports that. After the clock has stopped, the process table must agree, or the sample is refused.
"""

import ctypes
import os
import select
import shutil
import struct
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from itertools import repeat
from pathlib import Path

import psutil

from benchmarks import reaper

PATIENCE = 60.0
MIB = 2**20
_FAR_FROM_DONE = 40
_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")


class Failure(Exception):
    """What was measured did not do its job, so there is no figure."""


class TooSlow(Failure):
    pass


class Observer:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder = folder
        self._unread: deque[tuple[str, float]] = deque()
        libc = ctypes.CDLL(None, use_errno=True)
        self._events = libc.inotify_init1(os.O_CLOEXEC)
        if libc.inotify_add_watch(self._events, os.fsencode(folder), _IN_OPEN) < 0:
            raise OSError(ctypes.get_errno(), "inotify")

    def close(self) -> None:
        os.close(self._events)

    def command(self, name: str) -> list[str]:
        """The argv of a unit that does nothing."""
        return [self._link("sleep", name), "86400"]

    def agent(self, name: str) -> list[str]:
        """The argv of an agent that replies at once."""
        return [self._link("echo", name), "Nothing to do."]

    def _link(self, program: str, name: str) -> str:
        link, original = self._folder / name, self._folder.with_suffix(f".{program}")
        if not original.exists():
            shutil.copy(shutil.which(program) or f"/bin/{program}", original)
        if not link.exists():
            link.hardlink_to(original)
        return str(link)

    def starts(self, timeout: float) -> list[str]:
        """The units that have started since the last call, after waiting this long for the first."""
        poller = select.poll()
        poller.register(self._events, select.POLLIN)
        data = os.read(self._events, MIB) if poller.poll(timeout * 1000) else b""
        names, at = [], 0
        while at < len(data):
            length = _EVENT.unpack_from(data, at)[3]
            at += _EVENT.size + length
            names.append(data[at - length : at].rstrip(b"\0").decode())
        return names

    def time_until_started(self, names: Collection[str], cause: Callable[[], object]) -> float:
        """Milliseconds from calling `cause` until the last of these units is executed."""
        self.forget()
        began = time.perf_counter()
        cause()
        self.wait_for(names)
        return since(began)

    def wait_for(self, names: Collection[str]) -> float:
        """Wait for the next start of each of these, and return the time of day of the last."""
        missing, at = set(names), 0.0
        while missing:
            if not self._unread:
                if len(missing) > _FAR_FROM_DONE:  # Waking for each start would take a processor from what is timed.
                    time.sleep(0.002)
                if not (seen := self.starts(PATIENCE)):
                    raise Failure(f"{len(missing)} of {len(names)} units never started")
                self._unread.extend(zip(seen, repeat(time.time())))
            name, at = self._unread.popleft()
            missing.discard(name)
        return at

    def forget(self) -> None:
        self.starts(0)
        self._unread.clear()

    def confirm(self, names: Collection[str]) -> None:
        """These units run once each, no others do, and none started after the clock had stopped."""
        until(lambda: Counter(self.running().values()) == Counter(names), "each unit to run once", 20)
        if late := [name for name, _ in self._unread] + self.starts(0):
            raise Failure(f"{late[0]} started after it was thought to be running")

    def running(self) -> dict[psutil.Process, str]:
        found = {}
        for process in reaper.started():
            with suppress(psutil.NoSuchProcess):
                program = Path(next(iter(process.cmdline()), ""))
                if program.parent == self._folder:
                    found[process] = program.name
        return found


def since(began: float) -> float:
    return (time.perf_counter() - began) * 1000


def until[T](condition: Callable[[], T | None], what: str, timeout: float = PATIENCE, pause: float = 0.05) -> T:
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"timed out waiting for {what}")
        time.sleep(pause)
    return value


def wait_until_readable(handles: Iterable[int], timeout: float = PATIENCE) -> None:
    """A pidfd is readable once its process has ended."""
    for handle in handles:
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        if not poller.poll(timeout * 1000):
            raise TooSlow(f"nothing had happened after {timeout:g} s")


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """From each process's CPU clock: the nanoseconds of schedstat, summed over its threads, even ended ones."""
    total = 0
    for process in processes:
        with suppress(OSError):
            total += time.clock_gettime_ns(~process.pid << 3 | 2)  # What clock_getcpuclockid(3) returns.
    return total / 1e9


def settle(processes: Collection[psutil.Process]) -> None:
    """Wait for a tenth of a second in which these use under 2% of a core, so that no sample pays for the last."""

    def quiet() -> bool:
        before = cpu_seconds(processes)
        time.sleep(0.1)
        return abs(cpu_seconds(processes) - before) < 0.002

    until(quiet, "the processes to go quiet", pause=0)


def pss(processes: Iterable[psutil.Process]) -> float:
    """In MiB. A page that several processes share is divided among them."""
    return sum(process.memory_full_info().pss for process in processes) / MIB
