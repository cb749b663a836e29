"""Who has claimed a stream. The newest claim wins, and the kernel says whether its holder lives.

A claimant locks a random byte of `claim.lock`, and then names that byte in `claim.json`. Asking the kernel who holds
the byte gives a pid in the asker's own namespace, so a sandboxed claimant is never taken at its word. Claims are not
in the database, whose loss must not stop a listener.
"""

import fcntl
import os
import struct
import sys
from typing import NamedTuple

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import FleetError
from reconciler.host.state import StateDir, read_json, write_json, writing
from reconciler.keeper import system

VERSION = 1

_FLOCK, _FIELDS = (
    ("hhqqi4x", ("type", "whence", "start", "length", "pid"))
    if sys.platform == "linux"
    else ("qqihh4x", ("start", "length", "pid", "type", "whence"))
)


class Claimant(NamedTuple):
    pid: int
    """0 when it cannot be seen from this pid namespace."""
    born: int


class _Newest(Frozen):
    byte: int


class Claim:
    """Held until this process ends. It must not call `claimant` on its own stream: that would drop the lock."""

    def __init__(self, state: StateDir, stream: str) -> None:
        self._folder = state.unit(stream)
        self._byte = int.from_bytes(os.urandom(6))
        with writing(self._folder):
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            descriptor = os.open(f"{self._folder}/claim.lock", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, self._byte)
                write_json(f"{self._folder}/claim.json", VERSION, _Newest(self._byte))
            except BaseException:
                os.close(descriptor)
                raise

    @property
    def superseded(self) -> bool:
        try:
            return _newest(self._folder) not in (self._byte, None)
        except FleetError:
            return False  # Nobody is known to have taken over.


def claimant(state: StateDir, stream: str) -> Claimant | None:
    """The holder of the newest claim, while it lives. Creates nothing."""
    folder = state.unit(stream)
    if (byte := _newest(folder)) is None:
        return None
    if (pid := _holder(folder, byte, 1)) is None:
        return None
    if pid <= 0:
        return Claimant(0, 0)
    found = system.stat(pid)
    return Claimant(pid, found[1]) if found else None


def is_claimed(state: StateDir, stream: str) -> bool:
    """Whether the holder of any claim lives. Only the kernel is asked."""
    return _holder(state.unit(stream), 0, 0) is not None


def _holder(folder: str, start: int, length: int) -> int | None:
    asked = {"type": fcntl.F_WRLCK, "whence": os.SEEK_SET, "start": start, "length": length, "pid": 0}
    try:
        with open(f"{folder}/claim.lock", "rb") as lock:
            answer = fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack(_FLOCK, *map(asked.get, _FIELDS)))
    except FileNotFoundError:
        return None
    held = dict(zip(_FIELDS, struct.unpack(_FLOCK, answer), strict=True))
    return None if held["type"] == fcntl.F_UNLCK else int(held["pid"])


def _newest(folder: str) -> int | None:
    stored = read_json(f"{folder}/claim.json", VERSION, _Newest)
    return stored.byte if stored and 0 <= stored.byte < 2**48 else None
