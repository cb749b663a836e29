"""The names of `linux.py` for other systems, through psutil. There is no subreaper, title, pidfd or dnotify here."""

import os
import time

import psutil

from reconciler.keeper.bare import Step, partial

Stat = tuple[int, int, str, bool]

# On macOS, psutil shifts start times by any change of the clock since it was imported. A watcher would then take each
# unit for a stranger. With this at 0, it gives them as the kernel does.
vars(psutil)["_psplatform"].INIT_BOOT_TIME = 0


def pids() -> list[int]:
    return psutil.pids()


def stat(pid: int) -> Stat | None:
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            if process.status() == psutil.STATUS_ZOMBIE:
                return None
            suspended = process.status() == psutil.STATUS_STOPPED
            return process.ppid(), round(process.create_time() * 100), process.name(), suspended
    except psutil.NoSuchProcess:
        return None
    except psutil.AccessDenied:
        return 0, 0, "", False


def born(pid: int) -> int:
    return found[1] if (found := stat(pid)) else 0


def age(born: int) -> float:
    return time.time() - born / 100


def argv(pid: int) -> list[str]:
    try:
        return psutil.Process(pid).cmdline()
    except psutil.Error:
        return []


def owner(pid: int) -> int | None:
    try:
        return psutil.Process(pid).uids().real
    except psutil.Error:
        return None


def boot() -> str:
    """Start times here are dates, so a pid and a start time name one process across boots too."""
    return "portable/0"


def open_pidfd(pid: int) -> int | None:
    return None


def signal_pidfd(descriptor: int, number: int) -> bool:
    return False


def closing(first: int, end: int) -> Step:
    return partial(os.closerange, first, end)


def is_keeper_name(name: str) -> bool:
    return name.lower().startswith("python")


class Self:
    def retitling(self, title: bytes) -> Step:
        """A keeper keeps the argv that it was forked with, which names the state directory but not the unit."""
        return lambda: None

    def adopt_orphans(self) -> None:
        """A process that detaches itself leaves the unit's tree."""

    def reap(self) -> int:
        try:
            return os.waitpid(-1, os.WNOHANG)[0]
        except ChildProcessError:
            return -1

    def listening(self, directory: int) -> Step:
        return lambda: -1
