"""How a listener and a stopper agree on the gap between two turns, with no race.

The listener holds `turn.lock` from taking a batch until it is acknowledged, so that lock *is* "busy". A stopper
that gets the lock knows that no turn runs and none can begin. A stopper that waits holds `drain.lock`, which
keeps the next turn from beginning. If it dies, the kernel ends the drain and the listener carries on.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from reconciler.core.frozen import Frozen, replace
from reconciler.core.observed import Activity, Presence
from reconciler.host import fences
from reconciler.host.locks import is_locked, locked, try_lock
from reconciler.host.state import StateDir, read_json, write_json

VERSION = 1


class _Announced(Frozen):
    run: str | None
    presence: Presence


@contextmanager
def turn(state: StateDir, unit: str) -> Iterator[None]:
    """For the listener: wait out any drain, then count as busy."""
    with locked(f"{state.unit(unit)}/drain.lock"):
        pass
    with locked(f"{state.unit(unit)}/turn.lock"):
        yield


def hold_idle(state: StateDir, unit: str) -> int | None:
    """For a stopper: a descriptor that keeps the unit idle until it is closed, or None during a turn."""
    return try_lock(f"{state.unit(unit)}/turn.lock", shared=True)


def hold_drain(state: StateDir, unit: str) -> int | None:
    """For a stopper: a descriptor that lets the current turn end and no other begin."""
    return try_lock(f"{state.unit(unit)}/drain.lock", shared=True)


def announce(state: StateDir, unit: str, presence: Presence) -> None:
    """For the listener: say how it stands. `activity` is not taken from here, as the lock knows better."""
    run = os.environ.get("FLEET_RUN")
    if _stored(state, unit, run) != presence:
        write_json(f"{state.unit(unit)}/presence.json", VERSION, _Announced(run, presence))


def announced(state: StateDir, unit: str, run: str) -> Presence:
    # An idle listener sleeps, so it would not notice that its file has been lost.
    presence = _stored(state, unit, run) or Presence(listening=fences.is_claimed(state, unit))
    busy = is_locked(f"{state.unit(unit)}/turn.lock")
    return replace(presence, activity=Activity.BUSY if busy else Activity.IDLE)


def _stored(state: StateDir, unit: str, run: str | None) -> Presence | None:
    stored = read_json(f"{state.unit(unit)}/presence.json", VERSION, _Announced)
    return stored.presence if stored and stored.run == run else None
