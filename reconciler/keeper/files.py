"""The files that a keeper looks after: the run record, the log and a request to stop."""

import os
import time

LOG_LIMIT = 8 * 2**20
"""Past this size a log starts again, and its newer half moves to the same name with `.1` added."""
STOP_VERSION = 1
APPENDING = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def read(path: str) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return b""
    try:
        data = os.read(descriptor, 4096)
        return data if len(data) < 4096 else data + os.read(descriptor, 2**24)
    finally:
        os.close(descriptor)


def request_stop(folder: str, run: str, timeout: float, *pids: int) -> None:
    append(f"{folder}/stop", " ".join(map(str, (STOP_VERSION, run, timeout, *pids))).encode(), os.O_TRUNC)


def stop_request(folder: str, run: str) -> tuple[float, tuple[int, ...]] | None:
    """What a stopper left for this run: the time limit now in force, and the pids that it sends TERM to itself.

    A later release's words are not guessed at: its signals are enough.
    """
    if not os.access(path := f"{folder}/stop", os.F_OK):  # Raising an exception would make a keeper copy more pages.
        return None
    try:
        version, named, timeout, *pids = read(path).split()
        return (
            (float(timeout), tuple(map(int, pids))) if (int(version), named) == (STOP_VERSION, run.encode()) else None
        )
    except (OSError, ValueError):
        return None


def append(path: str, data: bytes, flags: int = 0) -> None:
    descriptor = os.open(path, APPENDING | flags, 0o600)
    try:
        write(descriptor, data)
    finally:
        os.close(descriptor)


def write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def set_aside(record: str, folder: str) -> None:
    if os.path.exists(record):
        os.replace(record, f"{folder}/damaged-record-{time.time_ns()}")


def trim(log: str, folder: str) -> bool:
    """Whether the log had outgrown its limit. The unit appends, so it carries on at the new end.

    Call it only with the unit's lock.
    """
    try:
        size = os.stat(log).st_size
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
