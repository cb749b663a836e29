"""The built-in unit that starts and stops workers, repairs their items, and sends the owner's messages.

It keeps nothing that matters in memory. Each round reads the database and the process table and does what they call
for, so it can be killed at any point. A start has three steps, and each can be repeated:

1. One transaction checks the limits, counts the run and gives the item a *slot*.
2. A keeper starts the unit, unless another keeper has.
3. The worker takes the slot. One that finds it taken or gone exits.

Between rounds it sleeps on its doorbell and on the exits of workers.
"""

import os
import select
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from reconciler.control import journal, repairs, worker_logs
from reconciler.control.executor import Executor, Outcome
from reconciler.control.loading import Fleet, applied_fleet
from reconciler.control.looking import look
from reconciler.control.observe import is_worker
from reconciler.control.worker_units import unit_for
from reconciler.core.model import DISPATCHER, Unit
from reconciler.core.names import item_of, worker_id, workers_of
from reconciler.core.observed import Run, Sighting
from reconciler.core.reasons import Action, FleetError, Problem, Reason, State
from reconciler.core.report import Request, Verdict
from reconciler.core.text import plain
from reconciler.host import applied, records, release, runs
from reconciler.host.environment import carried_secrets
from reconciler.host.exits import ExitWatch
from reconciler.host.records import Mark, Marks
from reconciler.host.state import StateDir
from reconciler.host.table import Table
from reconciler.keeper import tree
from reconciler.store import database, inbox, outbox, tasks
from reconciler.store.database import Database
from reconciler.store.doorbell import Bell
from reconciler.store.inbox import Status
from reconciler.store.tasks import Task
from reconciler.work import budget, follow_ups, notifiers
from reconciler.work.caller import FLEET, Caller
from reconciler.work.outcomes import STARTING, Result
from reconciler.work.scheduler import Job
from reconciler.work.task_status import require_task
from reconciler.work.waiting import Queue

OVERTIME = 15.0
"""A worker keeps its own time. This long after its limit it is taken to be hung, and stopped."""
LOOK_AGAIN = 5.0
"""For what nothing announces: memory coming free, or the end of a fault."""
_MAY_PASS = (Reason.START_FAILED, Reason.CANNOT_OBSERVE)
_START_TRIES = 3
"""A start also fails when a spawner, a keeper or a backend dies just then. That is no reason to block an item."""


class Dispatcher:
    def __init__(self, state: StateDir) -> None:
        self._state = state
        self._executor = Executor()
        self._exits = ExitWatch()
        self._applied: tuple[tuple[int, int], Fleet] | None = None
        self._scanned = False
        self._watched: dict[str, Run] = {}
        self._refused: dict[str, Problem] = {}
        self._failed_starts: dict[str, int] = {}
        self._due: float | None = None
        self._troubles: set[str] = set()
        self._told: set[str] = set()
        """The troubles of the round before."""

    def serve(self) -> None:
        with Bell(self._state, DISPATCHER) as bell:
            while True:
                if not self._executor.active:
                    release.follow()
                self._due = None
                self._told, self._troubles = self._troubles, set()
                try:
                    self._round()
                except (FleetError, OSError) as error:
                    self._complain(str(error))
                self._sleep(bell)

    def _round(self) -> None:
        fleet = self._fleet()
        caller = Caller(self._state, FLEET, fleet.desired)
        follow_ups.follow(caller)
        with database.reading(self._state) as db:
            slots = {worker_id(task.item.project, task.id): task for task in tasks.live(db)}
        seen = self._observe(slots)
        self._watch({name: run for name, sighting in seen.items() if (run := sighting.live)})
        unstarted: list[Task] = []
        for name, sighting in seen.items():
            if name in self._executor.active:
                continue
            try:
                unstarted += filter(None, [self._attend(fleet, caller, name, slots.get(name), sighting)])
            except (FleetError, OSError) as error:  # One worker that cannot be repaired must not hold up the rest.
                self._complain(f"{name}: {error}")
        if self._is_current(fleet):
            self._start(fleet, caller, [*unstarted, *self._admit(fleet)])
        self._send_messages(fleet)

    def _fleet(self) -> Fleet:
        found = os.stat(applied.path(self._state))
        stamp = (found.st_ino, found.st_mtime_ns)
        if self._applied is None or self._applied[0] != stamp:
            self._applied = (stamp, applied_fleet(self._state, applied.require(self._state), carried_secrets))
        return self._applied[1]

    def _is_current(self, fleet: Fleet) -> bool:
        """After an edit that changes the workers' variables, only this unit's replacement has their values."""
        own = records.parse(records.read(self._state, DISPATCHER))
        return own is None or any(unit.digest == own.digest for unit in fleet.desired.units[-1:])

    def _observe(self, slots: Mapping[str, Task]) -> dict[str, Sighting]:
        """The whole process table is read only when the records cannot be taken at their word."""
        names = {*filter(is_worker, records.recorded(self._state)), *slots, *self._watched}
        seen = runs.sight(self._state, Table(self._state.path), names, scan=False)
        unrecorded = (name for name, sighting in seen.items() if not sighting.run or sighting.damaged)
        if not self._scanned or any(
            name in self._watched or (name in slots and slots[name].run) for name in unrecorded
        ):
            seen = runs.sight(self._state, Table(self._state.path), names)
            self._scanned = True
        return {name: sighting for name, sighting in seen.items() if is_worker(name)}

    def _watch(self, live: dict[str, Run]) -> None:
        for name in self._watched.keys() - live.keys():
            self._exits.watch(name, ())
        self._watched = live
        for name, run in live.items():
            if not self._exits.watch(name, [run.outermost]):
                self._wake_in(0.25 if tree.is_alive(*run.outermost) else 0)

    def _attend(self, fleet: Fleet, caller: Caller, name: str, task: Task | None, seen: Sighting) -> Task | None:
        """Do what one worker calls for. Returns its task if that has a slot and nothing has been started for it."""
        refusal, failed = self._refused.pop(name, None), self._failed_starts.pop(name, 0)
        if seen.unknown:
            self._complain(f"{name}: {seen.unknown.message}")
        elif seen.live:
            if task and (why := self._reason_to_stop(task)):
                stop = Verdict(name, State.COVERED, Action.STOP, message=why, pid=seen.live.pid or None)
                self._executor.submit(fleet, [stop], {}, {name: seen})
        elif task and task.run is None and not seen.record:
            if task.called_off or Marks(self._state).has(workers_of(task.item.project or ""), Mark.HELD):
                repairs.give_up(caller, task)
            elif refusal and (refusal.reason not in _MAY_PASS or failed + 1 >= _START_TRIES):
                repairs.finish(caller, task, Result.stuck(refusal))
            else:
                self._failed_starts[name] = failed + bool(refusal)
                return task
        else:
            if task:
                repairs.repair(caller, name, task, seen.run)
                self._wake_in(0)
            if seen.record:
                records.retire(self._state, name, seen.record)
                if records.read(self._state, name):  # Its keeper has recorded the exit, and has yet to unlock.
                    self._wake_in(0.005 if seen.run and tree.is_alive(seen.run.keeper, seen.run.keeper_born) else 0.2)
                elif not task:
                    worker_logs.trim(self._state)
        return None

    def _reason_to_stop(self, task: Task) -> str:
        if task.called_off:
            return f"#{task.id} is {task.hold or task.item.status}"
        if task.deadline is None:
            return ""
        if (left := task.deadline + OVERTIME - time.monotonic()) > 0:
            self._wake_in(left)
        return "" if left > 0 else "it is over its time limit"

    def _admit(self, fleet: Fleet) -> list[Task]:
        """Give slots to the items that may start. The write lock is taken only when there are any."""
        with database.reading(self._state) as db:
            if not self._chosen(fleet, db):
                return []
        admitted = []
        with database.writing(self._state) as db:
            for job in self._chosen(fleet, db):
                name = worker_id(job.project, job.item)
                slot = budget.reserve(self._state, fleet.desired.limits, name, job.project, job.item)
                if isinstance(slot, budget.Spent):
                    self._wake_at(slot.until)
                    break
                tasks.update(db, job.item, slot=slot)
                tasks.serve(db, job.project)
                inbox.update(db, job.item, status=Status.WORKING, status_line=STARTING)
                admitted.append(require_task(db, job.item))
        return admitted

    def _chosen(self, fleet: Fleet, db: Database) -> list[Job]:
        slotted = {task.id for task in tasks.live(db)}
        lingering = [Job(item_of(name) or 0, name.partition("/")[0]) for name in self._watched]
        queue, chosen = Queue(self._state, fleet.desired, db, reserving=True), []
        for job, wait in queue.decide([job for job in lingering if job.item not in slotted], explain=1):
            name = worker_id(job.project, job.item)
            if wait is None:
                # The last run's record goes first, so that any record found later is known to be this slot's.
                if (
                    name not in self._watched
                    and name not in self._executor.active
                    and not records.read(self._state, name)
                ):
                    chosen.append(job)
            elif wait.until is not None:
                self._wake_at(wait.until)
            elif wait.unannounced:
                self._wake_in(LOOK_AGAIN)
        return chosen

    def _start(self, fleet: Fleet, caller: Caller, ready: Sequence[Task]) -> None:
        units: dict[str, Unit] = {}
        for task in ready:
            if unit := unit_for(self._state, fleet.desired, task):
                units[unit.id] = unit
            else:
                repairs.give_up(caller, task)
        if not units:
            return
        found = look(fleet, Request(unattended=True), only=units, units=list(units.values()))
        # A record that has appeared since is a worker's that an earlier dispatcher started just before it died.
        fresh = [verdict for verdict in found.verdicts if not found.observed.units[verdict.unit].record]
        self._executor.submit(fleet, fresh, found.units, found.observed.units)
        for verdict in found.verdicts:
            if verdict.unit not in self._executor.active:
                self._note(Outcome(verdict))
                self._wake_in(LOOK_AGAIN if verdict.state is State.UNKNOWN else 0)

    def _note(self, outcome: Outcome) -> None:
        verdict = outcome.verdict
        if verdict.action is Action.REFUSE and verdict.reason and verdict.state is not State.UNKNOWN:
            # The passed variables are those of whoever started this unit.
            fix = "Set it, and run `fleet apply --restart dispatcher`." if verdict.reason is Reason.ENV_MISSING else ""
            self._refused[verdict.unit] = Problem(verdict.reason, verdict.message, fix or verdict.fix)

    def _send_messages(self, fleet: Fleet) -> None:
        with database.reading(self._state) as db:
            unsent = outbox.unsent(db)
        for _, message in unsent:
            notifiers.send(self._state, fleet.desired, carried_secrets(), dict(message))
        if unsent:
            with database.writing(self._state) as db:
                for number, _ in unsent:
                    outbox.mark_sent(db, number)
            self._wake_in(0)

    def _wake_in(self, seconds: float) -> None:
        moment = time.monotonic() + max(seconds, 0.0)
        self._due = moment if self._due is None else min(self._due, moment)

    def _wake_at(self, date: float) -> None:
        """Timers stand still while the machine sleeps, and the date does not."""
        self._wake_in(min(date - time.time(), 60.0))

    def _complain(self, trouble: str) -> None:
        """A fault is waited out. Exiting would only turn a locked database into a crash loop."""
        if trouble not in self._told:
            with suppress(OSError):
                print(plain(trouble), file=sys.stderr, flush=True)
        self._troubles.add(trouble)
        self._wake_in(LOOK_AGAIN)

    def _sleep(self, bell: Bell) -> None:
        """Until the bell rings, a worker exits, a start or stop is through, or a time has come."""
        poller = select.poll()
        for source in (bell, self._exits):
            poller.register(source.fileno(), select.POLLIN)
        while not self._step():
            left = [self._executor.pause] if self._executor.active else []
            left += [] if self._due is None else [self._due - time.monotonic()]
            if poller.poll(min(max(min(left), 0) * 1000, 2**31 - 1) if left else None):
                break
            if self._due is not None and time.monotonic() >= self._due:
                break
        bell.clear()
        self._exits.ended()

    def _step(self) -> bool:
        """Whether any start or stop has come to its end."""
        finished = self._executor.step()
        for outcome in finished:
            self._note(outcome)
        if finished and self._applied:
            journal.record(self._state, self._applied[1].desired, [outcome.verdict for outcome in finished])
        return bool(finished)


if __name__ == "__main__":
    Dispatcher(StateDir(sys.argv[1])).serve()
