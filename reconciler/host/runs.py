"""Joining run records with the process table. The table decides what lives; a record only says what it was."""

import os
import time
from collections.abc import Collection, Iterable

from reconciler.core.frozen import replace
from reconciler.core.model import Kind, Mode
from reconciler.core.observed import Exit, Run, Sighting
from reconciler.core.reasons import FleetError, Problem, Reason
from reconciler.host import records
from reconciler.host.locks import is_locked
from reconciler.host.state import StateDir
from reconciler.host.table import Table
from reconciler.keeper import system


def sight(
    state: StateDir, table: Table, units: Iterable[str], scan: bool = True, new: Collection[str] = ()
) -> dict[str, Sighting]:
    """Each unit's latest run. With `scan`, also every keeper that no record accounts for, whichever unit it keeps.

    A unit with no record may have lost it, and its lock with it. So its keeper is looked for even without `scan`,
    unless it is known to be `new`.
    """
    boot = system.boot()
    if scan:
        _ = table.pids  # Before the records: a unit in the scan then has its record.
    seen = {unit: _recorded(state, table, unit, boot) for unit in units}
    lost = {unit for unit, sighting in seen.items() if _may_be_lost(sighting)} - set(new)
    if not scan and not lost:
        return seen
    accounted = {pid for sighting in seen.values() if (run := sighting.live) for pid in (run.keeper, run.pid)}
    for pid, (_, born, name, _) in table.processes_besides(accounted).items():
        if not system.is_keeper_name(name):
            continue
        title = table.title(pid)
        if not title or len(title) < 6:  # A spawner, or a keeper that has yet to name itself.
            continue
        if (unit := title[0]) not in lost and not scan:
            continue
        known = seen.get(unit) or _recorded(state, table, unit, boot)
        if known.live or (known.run and known.run.id == title[1] and known.run.keeper_born == born):
            seen[unit] = known
        else:
            run = _rebuilt(table, pid, born, title, boot)
            seen[unit] = Sighting(run, known.record, damaged=run.pid != 0)
    return seen


def _may_be_lost(seen: Sighting) -> bool:
    """A record that is cut short in a number looks like an unfinished one of another process."""
    return not seen.unknown and (not seen.run or (not seen.live and records.is_unfinished(seen.record)))


def any_live(state: StateDir) -> bool:
    return any(seen.live or seen.unknown for seen in sight(state, Table(state.path), records.recorded(state)).values())


def cannot_observe(error: OSError) -> Problem:
    return Problem(
        Reason.CANNOT_OBSERVE,
        f"cannot look at it: {error}",
        "Nothing was started or stopped. Remove the cause and look again.",
    )


def _recorded(state: StateDir, table: Table, unit: str, boot: str) -> Sighting:
    try:
        record = records.read(state, unit)
        run = records.parse(record) if record else None
        if run is None:
            return Sighting(record=record, damaged=bool(record))
        if run.boot != boot:
            return _from_elsewhere(state, unit, run, record, boot)
        if run.exit:
            return Sighting(run, record)
        process = table.stat(run.pid)
        if process and process[1] == run.born:
            # A process changes its parent only when that ends, and then to one that had another pid.
            kept = process[0] == run.keeper or table.is_alive(run.keeper, run.keeper_born)
            return Sighting(run if kept else replace(run, keeper=0), record, suspended=process[3])
        if table.is_alive(run.keeper, run.keeper_born):
            if (title := table.title(run.keeper)) is not None:
                return _without_process(table, run, record, title)
            if any(system.argv(run.keeper)):  # It is a stranger. With no argv, it is our keeper as it dies.
                return Sighting(replace(run, exit=Exit()), record, damaged=True)
        if records.read(state, unit) != record:  # It ended, and said how, between the two looks.
            return _recorded(state, table, unit, boot)
        if not run.pid:
            return _unrecorded(Table(state.path), run, record)  # A scan from before the keeper's end may lack it.
        if leftovers := _leftovers(table, run):
            return Sighting(replace(run, pid=0, keeper=0, leftovers=leftovers), record)
        return Sighting(replace(run, exit=Exit(ran=time.monotonic() - run.started)), record)
    except OSError as error:
        return Sighting(unknown=cannot_observe(error))
    except FleetError as error:
        return Sighting(unknown=error.problem)


def _without_process(table: Table, run: Run, record: bytes, title: list[str]) -> Sighting:
    """The keeper lives, but no recorded process does: it is being started, has just ended, or the record is wrong."""
    if not run.pid:
        rebuilt = _rebuilt(table, run.keeper, run.keeper_born, title, run.boot) if len(title) > 5 else run
        return Sighting(replace(run, pid=rebuilt.pid, born=rebuilt.born), record)
    if title[1:2] == [run.id] and table.stat(run.pid):
        return Sighting(_rebuilt(table, run.keeper, run.keeper_born, title, run.boot), record, damaged=True)
    return Sighting(replace(run, pid=0), record)


def _unrecorded(table: Table, run: Run, record: bytes) -> Sighting:
    """The keeper was killed as it started the unit. That process leads a group, so it cannot have left the session.

    Something that it left behind may lead a group too. So `apply` and `watch` record the pid as soon as they have it.
    """
    holder = table.stat(run.keeper)
    session = {} if holder and holder[1] != run.keeper_born else table.sessions.get(run.keeper, {})
    members = {pid: born for pid, born in session.items() if pid != run.keeper}
    if not members:
        return Sighting(replace(run, exit=Exit()), record)
    born, pid = min((born, pid) for pid, born in members.items())
    if (pid, born) not in (leftovers := _leftovers(table, run)):
        message = f"its keeper was killed as it started it, and pid {pid} may be what it started"
        return Sighting(unknown=Problem(Reason.CANNOT_OBSERVE, message, "If it is, end it. Then apply again."))
    if os.getpgid(pid) == pid:
        return Sighting(replace(run, pid=pid, born=born, keeper=0), record)
    return Sighting(replace(run, keeper=0, leftovers=leftovers), record)


def _leftovers(table: Table, run: Run) -> tuple[tuple[int, int], ...]:
    """What a dead keeper could not clear up. A session's number can be used again, so the run's id must match too."""
    return tuple(
        (pid, born)
        for pid, born in table.sessions.get(run.keeper, {}).items()
        if born >= run.born and table.environment(pid).get("FLEET_RUN") == run.id
    )


def _from_elsewhere(state: StateDir, unit: str, run: Run, record: bytes, boot: str) -> Sighting:
    """A record from another boot or pid namespace. Its pids mean nothing here, but its keeper's lock does."""
    if run.exit:
        return Sighting(replace(run, exit=replace(run.exit, ended=None)), record)
    # With a draft, the lock is a racing starter's.
    kept = is_locked(f"{state.unit(unit)}/lock") and not os.path.exists(state.draft(unit))
    if kept and records.read(state, unit) == record:
        where = "pid namespace" if run.boot.partition("/")[0] == boot.partition("/")[0] else "machine"
        fix = "Run fleet where the unit was started."
        return Sighting(unknown=Problem(Reason.CANNOT_OBSERVE, f"it runs in another {where}", fix))
    return Sighting(replace(run, exit=Exit(stopped=True)), record)


def _rebuilt(table: Table, keeper: int, born: int, title: list[str], boot: str) -> Run:
    _, run, digest, kind, mode, backend = title[:6]
    children = [(table.processes[pid][1], pid) for pid in table.children.get(keeper, ()) if table.title(pid) is None]
    unit_born, pid = min(children, default=(0, 0))
    started = time.monotonic() - system.age(born)
    return Run(run, digest, Kind(kind), Mode(mode), backend, pid, unit_born, keeper, born, boot, started)
