"""The files that a keeper looks after: the run record, the log and a request to stop."""

import os
import time
from os import O_RDONLY, close, stat
from os import open as _open
from os import read as _read
from os import write as _write

LOG_LIMIT = 8 * 2**20
"""Past this size a log starts again, and its newer half moves to the same name with `.1` added."""
STOP_VERSION = 1
APPENDING = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def read(path: str) -> bytes:
    try:
        descriptor = _open(path, O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        data = _read(descriptor, 4096)
        return data if len(data) < 4096 else data + _read(descriptor, 2**24)
    finally:
        close(descriptor)


def stop_path(folder: str) -> str:
    return f"{folder}/stop"


def request_stop(folder: str, run: str, timeout: float, *pids: int) -> None:
    append(stop_path(folder), " ".join(map(str, (STOP_VERSION, run, timeout, *pids))).encode(), os.O_TRUNC)


def stop_request(folder: str, run: str) -> tuple[float, tuple[int, ...]] | None:
    """What a stopper left for this run: the time limit now in force, and the pids that it sends TERM to itself.

    A later release's words are not guessed at: its signals are enough.
    """
    try:
        version, named, timeout, *pids = read(stop_path(folder)).split()
        return (
            (float(timeout), tuple(map(int, pids))) if (int(version), named) == (STOP_VERSION, run.encode()) else None
        )
    except OSError, ValueError:
        return None


def append(path: str, data: bytes, flags: int = 0) -> None:
    descriptor = _open(path, APPENDING | flags, 0o600)
    try:
        write(descriptor, data)
    finally:
        close(descriptor)


def write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[_write(descriptor, data) :]


def set_aside(record: str, folder: str) -> None:
    if os.path.exists(record):
        os.replace(record, f"{folder}/damaged-record-{time.time_ns()}")


def trim(log: str, folder: str) -> bool:
    """Whether the log had outgrown its limit. The unit appends, so it carries on at the new end.

    Call it only with the unit's lock.
    """
    try:
        size = stat(log).st_size
        if size <= LOG_LIMIT:
            return False
        with open(log, "r+b", buffering=0) as source:
            source.seek(size - LOG_LIMIT // 2)
            newer = source.read(LOG_LIMIT // 2)
            source.truncate(0)  # First, as on a full disk this is what makes room.
        append(f"{folder}/scratch", newer, os.O_TRUNC)
        os.replace(f"{folder}/scratch", f"{log}.1")
    except OSError:
        return False
    return True
