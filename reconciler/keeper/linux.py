"""All that is particular to Linux. `portable.py` offers the same names through psutil."""

import os
import time
from fcntl import DN_MODIFY, F_NOTIFY
from os import O_RDONLY, close, read
from os import open as _open

from reconciler.keeper import libc
from reconciler.keeper.bare import Step, partial

_NAME = "fleet-keeper"
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _CLOSE_RANGE = 424, 434, 436
_CLOSES_RANGES = not libc.syscall(_CLOSE_RANGE, 2**31 - 1, 2**31 - 1, 0)
"""Since Linux 5.9, unless a container forbids it."""
_ANY_CHILD = 2**32 - 1
"""-1 as a C int. ctypes raises and catches an error to convert a negative number."""

Stat = tuple[int, int, str, bool]
"""A live process's parent, start time and short name, and whether it is suspended."""


def _read(path: str) -> bytes:
    descriptor = _open(path, O_RDONLY)
    try:
        data = chunk = read(descriptor, 4096)
        while len(chunk) == 4096 and len(data) < 65536:
            chunk = read(descriptor, 4096)
            data += chunk
        return data
    finally:
        close(descriptor)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def stat(pid: int) -> Stat | None:
    """None for a process that is gone or a zombie. Any other failure is raised: it is not evidence of absence."""
    try:
        line = _stat_line(pid)
    except FileNotFoundError, ProcessLookupError:
        return None
    except PermissionError:
        return 0, 0, "", False  # Another user's, under hidepid.
    head, _, tail = line.rpartition(b") ")
    fields = tail.split(b" ", 20)
    # A process whose first thread has ended shows as a zombie while its other threads work on.
    if not head or (fields[0] in b"ZX" and fields[17] in b"01"):
        return None
    return int(fields[1]), int(fields[19]), head.partition(b"(")[2].decode(errors="replace"), fields[0] == b"T"


def born(pid: int) -> int:
    """The start time of this process, or of a child that it has not reaped."""
    # The fields before it are joined, not split: a keeper would copy pages to make each.
    return int(_stat_line(pid).rpartition(b") ")[2].replace(b" ", b"", 18).split(b" ", 2)[1])


def _stat_line(pid: int) -> bytes:
    """As far as the start time, in a buffer that is small enough for the interpreter's quick allocator."""
    descriptor = _open(b"/proc/%d/stat" % pid, O_RDONLY)
    try:
        return read(descriptor, 470)
    finally:
        close(descriptor)


def age(born: int) -> float:
    """Seconds since a start time."""
    return time.clock_gettime(time.CLOCK_BOOTTIME) - born / os.sysconf("SC_CLK_TCK")


def argv(pid: int) -> list[str]:
    try:
        return os.fsdecode(_read(f"/proc/{pid}/cmdline").rstrip(b"\0")).split("\0")
    except FileNotFoundError, ProcessLookupError, PermissionError:
        return []


def owner(pid: int) -> int | None:
    try:
        return os.stat(f"/proc/{pid}").st_uid
    except FileNotFoundError, ProcessLookupError, PermissionError:
        return None


def boot() -> str:
    """Within one value, a pid and a start time name one process. The part after the slash is the pid namespace."""
    return f"{_read('/proc/sys/kernel/random/boot_id').decode().strip()}/{os.stat('/proc/self/ns/pid').st_ino}"


def open_pidfd(pid: int) -> int | None:
    """None when the process is gone, the kernel is too old or descriptors have run out."""
    descriptor: int = libc.syscall(_PIDFD_OPEN, pid, 0) if 0 < pid < 2**31 else -1
    return descriptor if descriptor >= 0 else None


def signal_pidfd(descriptor: int, number: int) -> bool:
    """False when the process is gone, or is another user's."""
    return not libc.syscall(_PIDFD_SEND_SIGNAL, descriptor, number, None, 0)


def closing(first: int, end: int) -> Step:
    """As `os.closerange`, which in some builds of Python makes a call for each number: half a second for a million."""
    if _CLOSES_RANGES and first < end:
        return partial(libc.syscall, _CLOSE_RANGE, first, end - 1, 0)
    return lambda: os.closerange(first, min(end, max(map(int, os.listdir("/proc/self/fd"))) + 1))


def is_keeper_name(name: str) -> bool:
    """Whether a process with this short name may be a keeper. It saves reading every process's argv."""
    return name == _NAME


class Self:
    """What a keeper changes about its own process. Made once, before the keepers are forked."""

    def __init__(self) -> None:
        fields = _read("/proc/self/stat").rpartition(b") ")[2].split()
        self._argv = libc.memory(int(fields[45]), int(fields[46]))
        libc.prctl(15, _NAME.encode(), 0, 0, 0)  # PR_SET_NAME
        self.adopt_orphans: Step = partial(libc.prctl, 36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER
        self.reap = partial(libc.waitpid, _ANY_CHILD, 0, os.WNOHANG)
        """The pid of a child that had ended, 0 if all run, -1 if there is none. `os.waitpid` raises then, at a cost."""

    def retitling(self, title: bytes) -> Step:
        size = len(self._argv)
        return partial(self._argv.__setitem__, slice(None), title[: size - 1].ljust(size, b"\0"))

    def listening(self, directory: int) -> Step:
        """Each call asks for one SIGIO at the next write to a file in the directory, and returns 0 if it may.

        This is dnotify. Unlike inotify, it has no limit of 128 users for each account.
        """
        return partial(libc.fcntl, directory, F_NOTIFY, DN_MODIFY)
