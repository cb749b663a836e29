"""The right to start a unit: its lock, taken while the run record is still the one that the planner saw."""

import fcntl
import os
import time

from reconciler.keeper import files
from reconciler.keeper.order import Order

_PIDS_AND_EXIT = 256
"""Bytes, at most."""


class Taken(Exception):
    """Someone else got there first."""


class Claim:
    """Holds the lock, the unit's folder, its log, and the draft of the new record.

    Raises BlockingIOError while another holds the lock and has not changed the record.
    """

    def __init__(self, order: Order, boot: str) -> None:
        self.descriptors: list[int] = []
        try:
            locked = try_lock(self._open(f"{order.folder}/lock", os.O_RDWR | os.O_CREAT))
            if files.read(order.record) != order.previous:
                raise Taken
            if not locked:
                raise BlockingIOError
            files.trim(order.log, order.folder)
            self.folder = self._open(order.folder, os.O_RDONLY)
            self.log = self._open(order.log, files.APPENDING)
            self.record = self._open(order.draft, files.APPENDING | os.O_TRUNC)
            self.started, log_start = time.monotonic_ns(), os.lseek(self.log, 0, os.SEEK_END)
            facts = f',"boot":"{boot}","started":{self.started / 1e9},"at":{time.time()},"log_start":{log_start}'
            self.text = order.head + facts.encode()
            files.write(self.record, self.text)
            self.fits = len(self.text) + len(order.launch) + _PIDS_AND_EXIT <= os.fstat(self.record).st_blksize
            """The rest of the record needs no new block, so a full disk cannot keep it from being written."""
            if not self.fits:  # A disk that is full already is told of now, while the starter listens.
                files.write(self.record, bytes(len(order.launch) + _PIDS_AND_EXIT))
                os.ftruncate(self.record, len(self.text))
        except BaseException:
            self.close()
            raise

    def _open(self, path: str, flags: int) -> int:
        self.descriptors.append(os.open(path, flags, 0o600))
        return self.descriptors[-1]

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


def await_claim(order: Order, boot: str) -> Claim:
    """The lock's holder may be the last keeper, which has recorded its exit and is about to go."""
    for _ in range(100):
        try:
            return Claim(order, boot)
        except BlockingIOError:
            time.sleep(0.01)
    raise Taken


def try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
