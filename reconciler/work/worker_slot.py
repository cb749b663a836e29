"""A worker's hold on its item. Only the run that took the slot may store anything, so no work is reported twice."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from reconciler.core.model import TaskType
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import plain
from reconciler.host.state import StateDir
from reconciler.store import database, tasks
from reconciler.store.database import Database
from reconciler.store.tasks import Task
from reconciler.work import branches, outcomes, waiting
from reconciler.work.caller import Caller
from reconciler.work.interruption import Interruption
from reconciler.work.task_status import require_task
from reconciler.work.threads import post


class NotOurs(Exception):
    """The slot is no longer this run's, as after the database was replaced."""


class Slot:
    def __init__(self, caller: Caller, stop: Interruption, task: Task, kind: TaskType) -> None:
        self.caller, self.stop, self.task, self.kind = caller, stop, task, kind
        self.project = caller.desired.projects[task.item.project or ""]
        self.where = branches.place(caller.state, self.project, task.id, task.item.created)
        self.folder = caller.state.unit(caller.actor)
        self.env = {**os.environ, "FLEET_ITEM": str(task.id), "PWD": self.where.path}
        self.deadline = task.deadline or 0.0

    @property
    def must_end(self) -> bool:
        return self.stop.requested or time.monotonic() >= self.deadline

    def is_called_off(self) -> bool:
        try:
            with database.reading(self.caller.state) as db:
                task = tasks.get(db, self.task.id)
        except FleetError:
            return False
        return task is not None and task.run == self.task.run and task.called_off

    def note(self, text: str) -> None:
        self.store(lambda db: post(self.caller, self.task.id, "note", text))

    def store[T](self, step: Callable[[Database], T]) -> T:
        def if_ours(db: Database) -> T:
            task = tasks.get(db, self.task.id)
            if task is None or task.run != self.task.run:
                raise NotOurs
            return step(db)

        return _patiently(self.caller.state, self.stop, if_ours)


def take(caller: Caller, stop: Interruption) -> Slot | None:
    """None when another run has it, or the item is no longer to be worked on."""

    def step(db: Database) -> Slot | None:
        task = tasks.get(db, caller.own_item or 0)
        if task is None or not task.live or task.run is not None:
            return None
        kind = waiting.kind_of(caller.desired, task)
        if kind is None or task.called_off or task.unmet:
            outcomes.release(caller, task, used=False)
            return None
        tasks.update(db, task.id, run=os.environ["FLEET_RUN"], deadline=time.monotonic() + kind.timeout)
        return Slot(caller, stop, require_task(db, task.id), kind)

    return _patiently(caller.state, stop, step)


def _patiently[T](state: StateDir, stop: Interruption, step: Callable[[Database], T]) -> T:
    """A locked or full database must not cost a finished piece of work its report."""
    while True:
        try:
            with database.writing(state) as db:
                return step(db)
        except FleetError as error:
            if error.problem.reason is not Reason.STORE_UNAVAILABLE or stop.requested:
                raise
            log(f"{error}; trying again")
            time.sleep(5)


def log(text: str) -> None:
    """A full disk must not keep the report from its thread."""
    with suppress(OSError):
        print(plain(text), file=sys.stderr, flush=True)
