"""Carrying out verdicts. Each unit moves through its own steps, so a slow one never delays another.

    start:    prepare ─────────────────────────▶ start
    restart:  prepare ──▶ wait for idle ──▶ stop ──▶ start
    stop:                 wait for idle ──▶ stop

Nothing here blocks for long: `apply` calls `step` until all is done, and `watch` and the dispatcher call it from
their loops.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
lazy from concurrent.futures import Future, ThreadPoolExecutor

from reconciler import backends
from reconciler.control.launching import Launcher
from reconciler.control.loading import Fleet
from reconciler.control.observe import placement
from reconciler.core import planner
from reconciler.core.frozen import Frozen, Struct, replace
from reconciler.core.model import Unit
from reconciler.core.observed import Activity, Run, Sighting
from reconciler.core.reasons import Action, FleetError, Problem, Reason, State
from reconciler.core.report import ACTIONS, Verdict
from reconciler.host import records, runs, stops
from reconciler.host.stops import Stop
from reconciler.host.table import Table
from reconciler.keeper.order import Order
lazy from reconciler.control.gates import Gate
lazy from reconciler.work import worktrees

_FOR_ORDER = 5.0
_FRESH = 0.1


class Outcome(Frozen):
    """The verdict as it turned out: `wait` or `refuse` if it was not carried out, `none` if someone else did it."""

    verdict: Verdict
    run: str | None = None
    """The id of the run that was started."""


class _Job(Struct):
    fleet: Fleet
    verdict: Verdict
    unit: Unit | None
    seen: Sighting
    drain: float
    taken: float
    gate: Gate | None = None
    stop: Stop | None = None
    withdrawn: bool = False
    reservation: int | None = None
    preparing: bool = False

    @property
    def name(self) -> str:
        return self.verdict.unit

    @property
    def backend(self) -> str:
        assert self.unit is not None
        return self.unit.launch.backend


class Executor:
    def __init__(self) -> None:
        self.active: dict[str, _Job] = {}
        """The units that are being acted on."""
        self._gated: list[_Job] = []
        self._to_stop: list[_Job] = []
        self._stopping: list[_Job] = []
        self._to_start: list[_Job] = []
        self._background: list[tuple[Future[Any], list[_Job], Callable[[Any], None]]] = []
        self._pools: dict[str, ThreadPoolExecutor] = {}
        self._outcomes: list[Outcome] = []
        self._changed = 0.0

    def submit(
        self,
        fleet: Fleet,
        verdicts: Iterable[Verdict],
        units: Mapping[str, Unit],
        sightings: Mapping[str, Sighting],
        drain: float = 0.0,
    ) -> None:
        """Take on each verdict that calls for an action, unless its unit is already being acted on."""
        self._changed = time.monotonic()
        for verdict in verdicts:
            if verdict.action in ACTIONS and verdict.unit not in self.active:
                job = _Job(fleet, verdict, units.get(verdict.unit), sightings[verdict.unit], drain, self._changed)
                self.active[job.name] = job
                unit = job.unit if verdict.action is not Action.STOP else None
                if unit and (unit.branch or _replaces_on_backend(job, unit)):
                    self._prepare(job, unit)
                else:
                    self._prepared(job)

    def step(self) -> list[Outcome]:
        """Do all that can be done now. Returns the units that are finished with."""
        for entry in [entry for entry in self._background if entry[0].done()]:
            self._background.remove(entry)
            self._collect(*entry)
        self._gated = [job for job in self._gated if self._still_gated(job)]
        if self._to_stop:
            self._begin_stops()
        if self._stopping:
            table = Table(self._stopping[0].fleet.state.path)
            self._stopping = [job for job in self._stopping if self._still_stopping(job, table)]
        if self._to_start:
            self._begin_starts()
        outcomes, self._outcomes = self._outcomes, []
        return outcomes

    def withdraw(self) -> None:
        """The declaration has changed. Whatever has not yet touched its unit ends as `none`, to be planned again."""
        for job in self.active.values():
            job.withdrawn = True

    @property
    def pause(self) -> float:
        """How long to sleep before the next `step`: short while things move, longer once they only wait."""
        return min(0.002 + len(self.active) * 0.00002 + (time.monotonic() - self._changed) / 20, 0.1)

    def _finish(self, job: _Job, verdict: Verdict, run: str | None = None) -> None:
        if job.gate:
            job.gate.close()
        if job.reservation is not None:
            os.close(job.reservation)
        del self.active[job.name]
        self._changed = time.monotonic()
        self._outcomes.append(Outcome(verdict, run))

    def _fail(self, job: _Job, problem: Problem) -> None:
        self._finish(job, planner.refused(job.verdict, problem, again=time.monotonic() + planner.LOOK_AGAIN))

    def _later(self, pool: str, jobs: list[_Job], work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        if pool not in self._pools:
            self._pools[pool] = ThreadPoolExecutor(16)
        self._background.append((self._pools[pool].submit(work), jobs, then))

    def _collect(self, future: Future[Any], jobs: list[_Job], then: Callable[[Any], None]) -> None:
        self._changed = time.monotonic()
        if (error := future.exception()) is None:
            then(future.result())
            return
        problem = error.problem if isinstance(error, FleetError) else _start_failed(repr(error))
        for job in jobs:
            self._fail(job, problem)

    def _prepare(self, job: _Job, unit: Unit) -> None:
        state, desired = job.fleet.state, job.fleet.desired

        def prepare() -> None:
            if unit.branch:
                env = Launcher(job.fleet).environment(unit)
                worktrees.ensure(state, desired.projects[str(unit.project)], unit.launch.cwd, unit.branch, env)
            if _replaces_on_backend(job, unit):  # It raises if the backend does not answer.
                backends.get(unit.launch.backend, state, desired.backends).handles([placement(job.fleet, unit.id)])

        job.preparing = True
        self._later("prepare", [job], prepare, lambda _: self._prepared(job))

    def _prepared(self, job: _Job) -> None:
        job.preparing = False
        if job.withdrawn:
            self._finish(job, replace(job.verdict, action=Action.NONE))
        elif job.verdict.action is Action.START:
            self._to_start.append(job)
        elif job.verdict.if_idle:
            job.gate = Gate(job.fleet, job.name, job.unit, job.seen, job.drain)
            self._gated.append(job)
        else:
            self._to_stop.append(job)

    def _still_gated(self, job: _Job) -> bool:
        assert job.gate is not None
        if job.withdrawn:
            self._finish(job, replace(job.verdict, action=Action.NONE))
        elif (answer := job.gate.poll()) is None:
            return True
        elif answer[0] is Activity.IDLE:
            self._to_stop.append(job)
        else:
            self._finish(job, planner.held_back(job.verdict, *answer, time.monotonic()))
        return False

    def _begin_stops(self) -> None:
        jobs, self._to_stop = self._to_stop, []
        self._changed = time.monotonic()
        table = Table(jobs[0].fleet.state.path)
        childless: set[str] = set()
        with suppress(OSError):  # Each stop then meets the error, and reports it.
            # A run that has waited may have lost its keeper since it was seen.
            fresh = [job.seen.run for job in jobs if job.seen.run and job.taken > self._changed - _FRESH]
            childless = stops.find_childless(table, fresh)
        for job in jobs:
            run = job.seen.run
            assert run is not None
            timeout = job.unit.supervision.stop_timeout if job.unit and not job.unit.absence else run.stop_timeout
            if job.verdict.action is Action.RESTART:
                with suppress(OSError):  # Without it, `watch` may be quicker to start the unit.
                    job.reservation = records.reserve_restart(job.fleet.state, job.name)
            try:
                job.stop = Stop(job.fleet.state, job.name, run, timeout, table, run.id in childless)
                if run.backend in ("process", "tmux"):  # A tmux session ends with its keeper.
                    self._terminate(job)
                else:
                    self._remove_handle(job, job.stop, run)
            except OSError as error:
                self._fail(job, runs.cannot_observe(error))

    def _remove_handle(self, job: _Job, stop: Stop, run: Run) -> None:
        def remove() -> None:
            try:
                if stop.has_keeper():
                    backend = backends.get(run.backend, job.fleet.state, job.fleet.desired.backends)
                    backend.remove(placement(job.fleet, job.name))
            except Exception:  # Whatever the backend does, the signals that follow are what stops the unit.
                return

        self._later("remove", [job], remove, lambda _: self._terminate(job))

    def _terminate(self, job: _Job) -> None:
        assert job.stop is not None
        job.stop.terminate()
        self._stopping.append(job)

    def _still_stopping(self, job: _Job, table: Table) -> bool:
        assert job.stop is not None and job.seen.run is not None
        try:
            if (left := job.stop.poll(table)) is None:
                return True
        except OSError as error:
            self._fail(job, runs.cannot_observe(error))
            return False
        if left:
            message = f"pid {', '.join(map(str, left))} still runs after KILL"
            self._fail(job, Problem(Reason.CANNOT_STOP, message, "It may be another user's, or stuck in the kernel."))
        elif job.verdict.action is Action.STOP:
            self._finish(job, job.verdict)
        else:
            self._after_stop(job, job.seen.run)
        return False

    def _after_stop(self, job: _Job, old: Run) -> None:
        if job.gate:
            job.gate.close()
        state = job.fleet.state
        job.seen = runs.sight(state, Table(state.path), [job.name], scan=False)[job.name]
        job.verdict = replace(job.verdict, state=State.UNCOVERED, pid=None, owned=False, activity=None)
        if job.seen.unknown:
            self._fail(job, job.seen.unknown)
        elif job.seen.live or (job.seen.run and job.seen.run.id != old.id):
            self._finish(job, job.verdict)  # Another `apply` was quicker to start it.
        elif job.withdrawn:
            self._finish(job, replace(job.verdict, action=Action.NONE))
        else:
            self._to_start.append(job)

    def _begin_starts(self) -> None:
        ready, self._to_start = {job.name for job in self._to_start}, []
        # Sessions are made in declared order, so those that are ready give the others' worktrees a moment.
        since = time.monotonic() - _FOR_ORDER
        gathering = any(job.preparing and job.backend == "tmux" and job.taken > since for job in self.active.values())
        batches: dict[tuple[int, str], list[_Job]] = {}
        for job in [job for job in self.active.values() if job.name in ready]:
            if gathering and job.backend == "tmux" and job.verdict.action is Action.START:
                self._to_start.append(job)
            else:
                batches.setdefault((id(job.fleet), job.backend), []).append(job)
        for (_, backend), batch in batches.items():
            self._start(backend, batch)

    def _start(self, backend: str, jobs: list[_Job]) -> None:
        fleet = jobs[0].fleet
        ordered: list[tuple[_Job, Order]] = []

        def orders() -> Iterator[tuple[backends.Placement, Order]]:
            launcher = Launcher(fleet)
            for job in jobs:
                assert job.unit is not None
                try:
                    ordered.append((job, order := launcher.order(job.unit, job.seen)))
                except FleetError as error:
                    self._fail(job, error.problem)
                else:
                    yield placement(fleet, job.name), order

        def started(errors: Mapping[str, str]) -> None:
            for job, order in ordered:
                self._confirm(job, order.run, order.hold, errors.get(job.name))

        def start(batch: Iterable[tuple[backends.Placement, Order]]) -> Mapping[str, str]:
            return backends.get(backend, fleet.state, fleet.desired.backends).start(batch)

        if backend == "process":
            started(start(orders()))  # The first keepers start while the last orders are being written.
        elif batch := list(orders()):
            self._later("start", [job for job, _ in ordered], lambda: start(batch), started)

    def _confirm(self, job: _Job, run: str, hold: str, error: str | None) -> None:
        """Only the record says that a unit started."""
        try:
            record = records.read(job.fleet.state, job.name)
        except OSError as failure:
            self._fail(job, runs.cannot_observe(failure))
            return
        if records.is_of(record, run):
            self._finish(job, job.verdict, run)
        elif (record and record != job.seen.record) or os.path.exists(hold):
            self._finish(job, replace(job.verdict, action=Action.NONE))
        else:
            self._fail(job, _start_failed(error or "its keeper ended, or another, maybe suspended, holds its lock"))


def _replaces_on_backend(job: _Job, unit: Unit) -> bool:
    return job.verdict.action is Action.RESTART and unit.launch.backend != "process"


def _start_failed(why: str) -> Problem:
    return Problem(Reason.START_FAILED, why, "Remove the cause, then apply again.")
