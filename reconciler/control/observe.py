"""One look at the machine: the process table, joined with run records, marks, listeners and backend handles."""

import time
from collections.abc import Collection, Mapping
from typing import Any

from reconciler import backends
from reconciler.control.loading import Fleet
from reconciler.control.preflight import Preflight
from reconciler.core import failures, names
from reconciler.core.frozen import replace
from reconciler.core.model import DISPATCHER, Mode, Unit
from reconciler.core.observed import Observed, Presence, Run, Sighting
from reconciler.core.reasons import Diagnostic, FleetError, Reason, Severity
from reconciler.core.report import Goal, Request
from reconciler.host import records, runs
from reconciler.host.records import Mark, Marks
from reconciler.host.state import StateDir
from reconciler.host.table import Table
lazy from reconciler.host import listeners, turns
lazy from reconciler.host.fences import claimant
lazy from reconciler.work import interactive


def observe(
    fleet: Fleet, units: Mapping[str, Unit], request: Request, only: Collection[str] | None = None
) -> tuple[Observed, list[Diagnostic]]:
    """Look at `units`, and at whatever else runs. With `only`, at those names alone, and with no scan unless needed."""
    state = fleet.state
    table = Table(state.path)
    try:
        recorded = records.recorded(state) if only is None or request.prune or set(only) - units.keys() else []
        wanted = only if only is not None else {*units, *(name for name in recorded if in_scope(name, request))}
        found = runs.sight(state, table, wanted, scan=only is None, new=request.new)
        found = {name: seen for name, seen in found.items() if in_scope(name, request)}
        facts = _Facts(fleet, table, Marks(state), units, found, request)
        found = {name: facts.complete(name, seen) for name, seen in found.items()}
    except OSError as error:
        unknown = Sighting(unknown=runs.cannot_observe(error))
        return Observed(dict.fromkeys(only or units, unknown), time.monotonic()), []
    diagnostics = [] if request.unattended else _join_handles(fleet, units, found, request)
    ended = {name for name, seen in found.items() if name not in units and not seen.live}
    standing = sum(name != DISPATCHER and not is_worker(name) and name not in ended for name in recorded)
    return Observed(found, time.monotonic(), standing), diagnostics


def is_worker(unit: str) -> bool:
    return "/#" in unit


def in_scope(unit: str, request: Request) -> bool:
    """A pass limited to some projects leaves the router alone. It starts the dispatcher, but never stops it."""
    if not request.projects:
        return True
    if unit == DISPATCHER:
        return request.goal is not Goal.DOWN
    project, slash, _ = unit.partition("/")
    return bool(slash) and project in request.projects


def placement(fleet: Fleet, unit: str) -> backends.Placement:
    project = fleet.desired.projects.get(unit.partition("/")[0]) if "/" in unit else None
    state = fleet.state
    name, repo = (project.name, project.repo) if project else (None, None)
    return backends.Placement(unit, names.handle(state.path, unit), state.log(unit), name, repo)


def presence(state: StateDir, unit: str, run: Run, table: Table) -> Presence | None:
    if run.mode is Mode.WAKE:
        return turns.announced(state, unit, run.id)
    if run.mode is Mode.INTERACTIVE:
        return interactive.presence(state, unit, run, table)
    return None


class _Facts:
    """Adds to each run what else the planner needs to know."""

    def __init__(
        self,
        fleet: Fleet,
        table: Table,
        marks: Marks,
        units: Mapping[str, Unit],
        found: Mapping[str, Sighting],
        request: Request,
    ) -> None:
        self._state, self._table, self._marks, self._units, self._request = fleet.state, table, marks, units, request
        self._preflight = Preflight(fleet)
        self._listeners: Mapping[tuple[str, ...], list[int]] = {}
        if wanted := {unit.supervision.listens for unit in units.values() if not unit.absence} - {()}:
            self._listeners = listeners.find(table, wanted)
        self._roots = {run.pid: name for name, seen in found.items() if (run := seen.live) and run.pid}

    def complete(self, name: str, seen: Sighting) -> Sighting:
        if seen.unknown:
            return seen
        unit = self._units.get(name)
        facts = self._of_marks(name, seen.run) if name in self._marks else {}
        run = facts.get("run", seen.run)
        if run and run.mode is not Mode.SERVICE and run.pid and not run.exit:
            facts["presence"] = presence(self._state, name, run, self._table)
        if unit and not unit.absence:
            facts.update(self._of_declared(unit, seen))
        return replace(seen, **facts) if facts else seen

    def _of_marks(self, name: str, run: Run | None) -> dict[str, Any]:
        marks = self._marks
        facts: dict[str, Any] = {"held": marks.has(name, Mark.HELD)}
        if run and (terms := marks.of_run(name, Mark.TERMS, run)):
            facts["run"] = run = replace(run, busy=terms.busy, stop_timeout=terms.stop_timeout)
        if run and (orphaned := marks.of_run(name, Mark.ORPHANED, run)):
            facts["among"] = orphaned.among
        if run and (reset := marks.of_run(name, Mark.RESET, run)):
            # A reset forgives what had happened by then. A run that was still going answers for its own end.
            facts.update({"cleared": True} if reset.ended else {"run": replace(run, failures=0)})
        return facts

    def _of_declared(self, unit: Unit, seen: Sighting) -> dict[str, Any]:
        run = seen.live
        facts: dict[str, Any] = {}
        if unit.supervision.listens:
            keepers = [(pid, self._keeping(pid)) for pid in self._listeners[unit.supervision.listens]]
            facts["own_listeners"] = tuple(pid for pid, name in keepers if name == unit.id)
            facts["other_listeners"] = tuple(pid for pid, name in keepers if name is None)
            facts["heard"] = bool(run and self._marks.of_run(unit.id, Mark.HEARD, run))
        elif unit.takes_work and not run:
            if holder := claimant(self._state, unit.id):
                facts["other_listeners"] = (holder.pid,)
            elif failures.is_superseded(seen):
                facts["cleared"] = True
        changed = run is not None and run.digest != unit.digest
        if changed and not seen.damaged:
            facts["launch"] = records.launch(seen.record)
        if self._request.goal is not Goal.DOWN and not unit.refusal:
            may_start = not run or not run.pid or changed or unit.id in self._request.restart
            may_start = may_start and bool(run or not facts.get("other_listeners"))
            of_start = self._preflight.of_restart if run else self._preflight.of_start
            if obstacle := of_start(unit) if may_start else self._preflight.of_repo(unit):
                facts["obstacle"] = obstacle
        return facts

    def _keeping(self, pid: int) -> str | None:
        """The unit of this fleet that a process is part of."""
        visited = set()
        while pid not in visited and (found := self._table.stat(pid)):
            visited.add(pid)
            if pid in self._roots:
                return self._roots[pid]
            if title := self._table.title(pid):
                return title[0]
            pid = found[0]
        return None


def _join_handles(
    fleet: Fleet, units: Mapping[str, Unit], found: dict[str, Sighting], request: Request
) -> list[Diagnostic]:
    """A backend that does not answer makes no running unit unhealthy. But nothing is started on it, or restarted."""
    placed: dict[str, list[str]] = {}
    for name, seen in found.items():
        unit, run = units.get(name), seen.live
        uses = {run and run.backend, unit and not unit.absence and not seen.obstacle and unit.launch.backend}
        for backend in uses - {None, False, "process"}:
            placed.setdefault(str(backend), []).append(name)
    diagnostics = []
    for backend, members in placed.items() if request.goal is not Goal.DOWN else ():
        placements = [placement(fleet, name) for name in members]
        try:
            handles = backends.get(backend, fleet.state, fleet.desired.backends).handles(placements)
        except FleetError as error:
            diagnostics.append(Diagnostic(Severity.WARNING, Reason.CANNOT_OBSERVE, str(error), error.problem.fix))
            for name in members:
                seen, unit = found[name], units.get(name)
                if unit and not unit.absence and unit.launch.backend == backend:
                    if not seen.live and not seen.other_listeners:
                        found[name] = replace(seen, unknown=error.problem)
                    elif seen.live and (seen.live.digest != unit.digest or name in request.restart):
                        found[name] = replace(seen, obstacle=error.problem)
            continue
        for where in placements:
            run = found[where.unit].live
            if run and run.backend == backend and (handles is None or where.name in handles):
                found[where.unit] = replace(found[where.unit], handle=where.name)
    return diagnostics
