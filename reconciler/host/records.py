"""Run records, and the marks that commands leave beside them.

A record is up to three lines of JSON: the run, its launch and its exit. Its keeper writes it. The unit's own pid
comes last in the first line, so that line is unfinished while the unit is being started.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from typing import Any

from reconciler.core import names
from reconciler.core.codec import dumps, loads_or_none, stored_fields
from reconciler.core.frozen import Frozen, replace
from reconciler.core.masking import Traces
from reconciler.core.model import Launch
from reconciler.core.observed import Exit, Run
from reconciler.core.reasons import FleetError, Reason
from reconciler.host.locks import is_locked, try_lock
from reconciler.host.state import StateDir, version_of, write_atomically, writing
from reconciler.keeper import files

VERSION = 1
_IDENTITY = (b'"keeper":', b'"keeper_born":', b'"pid":', b'"born":')
_OPENING = b'{"version":%d,' % VERSION
_PROCESS = b',"pid":%d,"born":%d}'


class _Traced(Frozen):
    traces: Traces


def recorded(state: StateDir) -> list[str]:
    """The units that have a record."""
    return [names.unslug(name) for name in _listing(state.file("runs"))]


def read(state: StateDir, unit: str) -> bytes:
    return files.read(state.record(unit))


def parse(record: bytes) -> Run | None:
    """None for a record that is missing or corrupt."""
    first, finished, rest = record.partition(b"\n")
    first += b"" if finished else _PROCESS % (0, 0)
    version = VERSION if first.startswith(_OPENING) else version_of(first)
    if version and version > VERSION:
        raise FleetError(Reason.NEWER_FORMAT, "its run record was written by a newer fleet", "Upgrade fleet.")
    if not version or not all(map(first.count, _IDENTITY)) or not (run := loads_or_none(Run, first)):
        return None
    # An exit line with no newline is still being written, or was cut short.
    if not (last := rest.partition(b"\n")[2]).endswith(b"\n"):
        return run
    ending = loads_or_none(Exit, last.partition(b"\n")[0])
    return replace(run, exit=ending) if ending else None


def is_unfinished(record: bytes) -> bool:
    return b"\n" not in record


def is_of(record: bytes, run: str) -> bool:
    return f'"id":"{run}"'.encode() in record[:64]


def launch(record: bytes) -> Launch | None:
    return loads_or_none(Launch, _launch_line(record))


def launch_line(launch: Launch, traces: Traces) -> bytes:
    return dumps(stored_fields(launch) | {"traces": traces}).encode()


def traces(record: bytes) -> Traces | None:
    """Of the secrets that the run was given. None when the record does not say."""
    stored = loads_or_none(_Traced, _launch_line(record))
    return stored.traces if stored else None


def _launch_line(record: bytes) -> bytes:
    return record.partition(b"\n")[2].partition(b"\n")[0]


def head(run: Run) -> bytes:
    """The part of a new record's first line that the starter knows. The keeper adds the rest."""
    return dumps({"version": VERSION, **stored_fields(run)}).encode()[:-1]


def finish(state: StateDir, unit: str, run: Run) -> None:
    """Record the process of a run whose keeper did not live to. Its launch is not known."""
    with suppress(OSError), _in_place_of_keeper(state, unit):
        if is_unfinished(record := read(state, unit)) and is_of(record, run.id):
            files.append(state.record(unit), _PROCESS % (run.pid, run.born) + b"\nnull\n")


def close(state: StateDir, unit: str, run: Run, ending: Exit) -> None:
    """Record the end of a run whose keeper did not live to."""
    finish(state, unit, run)
    with suppress(OSError), _in_place_of_keeper(state, unit):
        current = parse(read(state, unit))
        if current and current.id == run.id and current.exit is None:
            files.append(state.record(unit), dumps(ending).encode() + b"\n")


def trim_log(state: StateDir, unit: str) -> None:
    """For a run that has lost its keeper."""
    with suppress(OSError), _in_place_of_keeper(state, unit):
        files.trim(state.log(unit), state.unit(unit))


def retire(state: StateDir, unit: str, record: bytes) -> None:
    """Move an ended run's record beside its log, so that no pass looks at the unit again."""
    with suppress(OSError):
        os.makedirs(state.unit(unit), exist_ok=True)
        with _in_place_of_keeper(state, unit):
            if read(state, unit) != record:
                return
            if parse(record):
                os.replace(state.record(unit), f"{state.unit(unit)}/last-run")
            else:
                files.set_aside(state.record(unit), state.unit(unit))


@contextmanager
def _in_place_of_keeper(state: StateDir, unit: str) -> Iterator[None]:
    """Hold the lock under which a record is written. Raises OSError while a keeper has it."""
    if (lock := try_lock(f"{state.unit(unit)}/lock")) is None:
        raise BlockingIOError
    try:
        yield
    finally:
        os.close(lock)


class Mark(StrEnum):
    HELD = "held"
    """Left by `down`. Its presence is all that it says."""
    RESET = "reset"
    HEARD = "heard"
    """The run has been seen listening."""
    ORPHANED = "orphaned"
    """How many units ran when this one was first found undeclared."""
    TERMS = "terms"
    """`busy` and `stop_timeout`, when they changed after the run began."""


class Note(Frozen):
    """What a mark says of its run. Each kind of mark has fields of its own."""

    version: int
    run: str
    ended: bool = False
    among: int = 0
    busy: tuple[str, ...] = ()
    stop_timeout: float = 0.0


class Marks:
    """One listing of the marks. All but a hold belong to one run, and mean nothing for the next."""

    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._present: dict[str, list[str]] = {}
        for name in _listing(state.file("marks")):
            unit, _, mark = names.unslug(name).rpartition(".")
            self._present.setdefault(unit, []).append(mark)

    def __contains__(self, unit: str) -> bool:
        return unit in self._present

    def has(self, unit: str, mark: Mark) -> bool:
        return mark in self._present.get(unit, ())

    def units(self, mark: Mark) -> list[str]:
        return [unit for unit, marks in self._present.items() if mark in marks]

    def of_run(self, unit: str, mark: Mark, run: Run) -> Note | None:
        note = loads_or_none(Note, files.read(mark_path(self._state, unit, mark))) if self.has(unit, mark) else None
        return note if note and (note.version, note.run) == (VERSION, run.id) else None


def mark_path(state: StateDir, unit: str, mark: Mark) -> str:
    return f"{state.path}/marks/{names.slug(unit)}.{mark}"


def mark_run(state: StateDir, unit: str, mark: Mark, run: Run, **fields: Any) -> None:
    write_atomically(mark_path(state, unit, mark), dumps({"version": VERSION, "run": run.id, **fields}).encode())


def hold(state: StateDir, units: Iterable[str]) -> None:
    """An empty file needs no block, so `down` works on a full disk. A further name for one needs no inode either."""
    paths = [mark_path(state, unit, Mark.HELD) for unit in units]
    with writing(state.file("marks")):
        for path in paths:
            try:
                os.link(paths[0], path)
            except OSError:
                files.append(path, b"")


def is_held(state: StateDir, unit: str) -> bool:
    return os.access(mark_path(state, unit, Mark.HELD), os.F_OK)


def unmark(state: StateDir, unit: str, mark: Mark) -> None:
    path = mark_path(state, unit, mark)
    with writing(path), suppress(FileNotFoundError):
        os.unlink(path)


def reserve_restart(state: StateDir, unit: str) -> int | None:
    """A descriptor to hold from before the stop until after the start."""
    return try_lock(f"{state.unit(unit)}/restart.lock", shared=True)


def is_being_restarted(state: StateDir, unit: str) -> bool:
    return is_locked(f"{state.unit(unit)}/restart.lock", shared=True)


def _listing(folder: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if not (name.startswith(".") and name.endswith(".tmp"))]
    except FileNotFoundError:
        return []
