"""Remembering what each pass did, at no cost to the pass.

A pass only drops one small file, so a locked, slow or damaged database cannot hold up a restart. The files move into
the database when someone reads the history, or in the background once they pile up.
"""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from reconciler.core.frozen import Frozen, asdict
from reconciler.core.history import Deed
from reconciler.core.model import Desired
from reconciler.core.reasons import Action, FleetError, Reason
from reconciler.core.report import ACTIONS, SCHEMA, Verdict
from reconciler.core.text import one_line
from reconciler.host import errands
from reconciler.host.environment import base_environment
from reconciler.host.state import StateDir, read_json, write_json
lazy from reconciler.store import database, history

VERSION = 1
PILE = 32
LARGEST_PILE = 256
"""While the database cannot be written, only this many passes are remembered."""
_TRIED = frozenset({Reason.START_FAILED, Reason.SETUP_FAILED, Reason.CANNOT_STOP})


class _Pass(Frozen):
    deeds: Sequence[tuple[float, str, str, str | None, str, str, int | None]]
    """The fields of `Deed`, in order."""


def record(state: StateDir, desired: Desired, verdicts: Iterable[Verdict]) -> None:
    """Give it the verdicts of a pass after they were carried out. It never raises."""
    now = time.time()
    rows = [
        (now, done.unit, done.action, done.reason, one_line(done.message, 300), desired.revision, done.pid)
        for done in verdicts
        if done.action in ACTIONS or (done.action is Action.REFUSE and done.reason in _TRIED)
    ]
    if not rows:
        return
    with suppress(OSError, FleetError):
        os.makedirs(state.file("journal"), mode=0o700, exist_ok=True)
        write_json(state.file(f"journal/{time.time_ns():020}-{os.getpid()}"), VERSION, _Pass(rows))
        if len(_pile(state)) >= PILE:
            errands.start(state.file("locks/journal"), "reconciler.control.journal", [state.path], base_environment())


def read(state: StateDir, unit: str | None = None, projects: Sequence[str] = (), limit: int = 50) -> list[Deed]:
    """The latest deeds, oldest first."""
    with suppress(FleetError):
        _file_away(state, patience=0.2)
    # The pile is read first: what leaves it in the meantime is in the database by the time that is read.
    waiting = [
        deed
        for deed in _deeds(_pile(state))
        if unit in (None, deed.unit) and (not projects or deed.unit.rpartition("/")[0] in projects)
    ]
    with database.reading(state) as db:
        return list(dict.fromkeys([*history.latest(db, unit, projects, limit), *waiting]))[-limit:]


def listing(state: StateDir, name: str | None, projects: Sequence[str], limit: int) -> dict[str, Any]:
    """`fleet history` as JSON. `name` is a unit's, or failing that a project's."""
    deeds = read(state, name, projects, limit)
    if name and not deeds and not projects:
        deeds = read(state, None, [name], limit)
    return {"schema": SCHEMA, "fleet": state.name, "history": [asdict(deed) for deed in deeds]}


def _pile(state: StateDir) -> list[str]:
    try:
        names = os.listdir(state.file("journal"))
    except OSError:
        return []
    return [state.file(f"journal/{name}") for name in sorted(names) if name[0].isdigit()]


def _deeds(paths: Iterable[str]) -> list[Deed]:
    return [Deed(*row) for path in paths if (stored := read_json(path, VERSION, _Pass)) for row in stored.deeds]


def _file_away(state: StateDir, patience: float) -> None:
    if pile := _pile(state):
        with database.writing(state, patience) as db:
            history.add(db, _deeds(pile))
        _discard(pile)


def _discard(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):
            os.unlink(path)


def _tidy(state: StateDir) -> None:
    _discard(_pile(state)[:-LARGEST_PILE])
    with suppress(FleetError):
        _file_away(state, patience=15)


if __name__ == "__main__":
    _state = StateDir(sys.argv[1])
    errands.serve(_state.file("locks/journal"), lambda: False, lambda: _tidy(_state))
