"""The queue as it stands: what would start now, and what each other item waits for.

The dispatcher acts on this, and `plan`, `status` and `show` print it, so they cannot disagree.
"""

import os
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property

from reconciler.core import names
from reconciler.core.frozen import replace
from reconciler.core.model import DISPATCHER, Desired, Launch, Permissions, Project, TaskType
from reconciler.core.reasons import Problem, Reason, State
from reconciler.host import memory
from reconciler.host.records import Mark, Marks
from reconciler.host.state import StateDir
from reconciler.store import database, tasks
from reconciler.store.database import Database
from reconciler.store.inbox import Item, Status
from reconciler.store.tasks import Stage, Task
from reconciler.work import budget
from reconciler.work.caller import Caller
from reconciler.work.orders import RESEARCH
from reconciler.work.scheduler import Job, Lane, Wait, for_limit, schedule

DIAGNOSIS_TIMEOUT = 900.0
_WAITED_OUT = (Reason.RATE_LIMITED, Reason.MODEL_UNREACHABLE)


def kind_of(desired: Desired, task: Task) -> TaskType | None:
    """What the task's next worker runs as. None when its project or type is no longer declared."""
    types = desired.types(project) if (project := task.item.project) in desired.projects and project else {}
    kind = types.get(task.item.type or "")
    if kind is None or task.stage is not Stage.DIAGNOSIS:
        return kind
    kind = kind if types[RESEARCH].refusal else types[RESEARCH]
    launch = replace(kind.launch, permissions=kind.launch.permissions and Permissions.READ_ONLY)
    return replace(kind, launch=launch, timeout=min(kind.timeout, DIAGNOSIS_TIMEOUT))


def account(launch: Launch) -> str:
    """Launches that share this would meet the same rate limit, or the same missing login."""
    return names.digest(ascii((launch.cli, launch.model, launch.args, launch.env, launch.pass_env)).encode())


def missing_repo(project: Project) -> Problem | None:
    """As on a disk that is not mounted. Its items wait, and go on when it is back."""
    if project.repo is None or os.path.lexists(f"{project.repo}/.git"):
        return None
    fix = f"Put it back, or correct projects.{project.name}.repo."
    if os.path.isdir(project.repo):
        return Problem(Reason.NOT_A_GIT_REPO, f"{project.repo} is not a git repository", fix)
    return Problem(Reason.REPO_MISSING, f"{project.repo} does not exist", fix)


def job(task: Task) -> Job:
    return Job(task.id, task.item.project or "", task.item.priority, task.writes, task.family)


class Queue:
    """One look at it, inside one transaction."""

    def __init__(self, state: StateDir, desired: Desired, db: Database, reserving: bool = False) -> None:
        """With `reserving`, the budget is left to the caller, who reserves from it before each start."""
        self._state, self._desired, self._db, self._reserving = state, desired, db, reserving
        self.depths = tasks.queues(db)
        """By project and type, ready or not."""

    def decide(
        self, others: Sequence[Job] = (), explain: int = 0, projects: Container[str] | None = None
    ) -> Iterator[tuple[Job, Wait | None]]:
        """`others` are workers that still run though they hold no slot. They count against the limits too.

        Waits are explained for `projects`, or else for all.
        """
        served = tasks.rota(self._db)
        lanes = [
            Lane(
                project,
                map(self._job, tasks.queued(self._db, project, type)),
                served.get(project, 0),
                self.closed(project, type),
                explained=projects is None or project in projects,
            )
            for project, type in self.depths
        ]
        running = [*map(job, tasks.live(self._db)), *others]
        return schedule(lanes, running, self._desired.limits, memory.available() if lanes else None, explain)

    def closed(self, name: str, type: str) -> Wait | None:
        """What keeps every item of this project and type from starting."""
        project, unread = self._desired.projects.get(name), Reason.QUEUE_UNREAD
        if project is None:
            return Wait(f"the project {name} is no longer declared", "Declare it, or drop the item.", unread, True)
        if project.absence:
            return Wait(f"{name} is {project.absence.state}: {project.absence.why}", state=project.absence.state)
        if (kind := self._desired.types(name).get(type)) is None:
            fix = "Declare it, or give the item another with `fleet spawn ID --type TYPE`."
            return Wait(f"the type {type} is no longer declared", fix, Reason.NOT_FOUND, True)
        if project.repo is None:
            return Wait(f"{name} has no repository to work in", f"Set projects.{name}.repo.", Reason.NO_REPO, True)
        if not self._desired.units or self._desired.units[-1].id != DISPATCHER:
            fix = f"Declare projects.{name}.worker, and run `fleet apply`."
            return Wait("this fleet has no dispatcher to start a worker", fix, unread, True)
        if kind.refusal:
            parked = kind.refusal.reason is Reason.HELD
            return _of(kind.refusal, State.PARKED) if parked else _of(kind.refusal)._replace(refused=True)
        if missing := missing_repo(project):
            return _of(missing)._replace(refused=True, unannounced=True)
        if self._marks.has(f"{name}/#", Mark.HELD):
            return Wait("no worker starts after `fleet down`", "Run `fleet apply`.", Reason.HELD, state=State.HELD)
        return self._paused(kind) or (self._spent and _of(self._spent.problem, State.LIMITED, self._spent.until))

    def behind(self, task: Task) -> Wait:
        """For a task that is not ready."""
        unmet = [
            f"#{number}" + (" (blocked)" if status is Status.BLOCKED else "")
            for number, status in tasks.unmet(self._db, task.id).items()
        ]
        more = f" and {len(unmet) - 8} more" if len(unmet) > 8 else ""
        return Wait(f"waits for {', '.join(unmet[:8])}{more}" if unmet else "waits for the dispatcher")

    def _job(self, task: Task) -> Job:
        """A diagnosis runs as another type, which may have an account of its own."""
        kind = kind_of(self._desired, task) if task.stage is Stage.DIAGNOSIS else None
        return job(task)._replace(paused=self._paused(kind)) if kind else job(task)

    def _paused(self, kind: TaskType) -> Wait | None:
        if not (pause := self._pauses and self._pauses.get(account(kind.launch))):
            return None
        until, why = pause
        return _of(why, State.LIMITED if why.reason in _WAITED_OUT else State.BLOCKED, until)

    @cached_property
    def _marks(self) -> Marks:
        return Marks(self._state)

    @cached_property
    def _pauses(self) -> Mapping[str, tuple[float, Problem]]:
        return tasks.pauses(self._db, time.time())

    @cached_property
    def _spent(self) -> budget.Spent | None:
        return None if self._reserving else budget.spent(self._db, self._desired.limits)


def why(caller: Caller, item: Item) -> Wait | None:
    """What an item waits for, if it waits for a worker."""
    with database.reading(caller.state) as db:
        if item.assignee != DISPATCHER or item.status is not Status.OPEN or not (task := tasks.get(db, item.id)):
            return None
        queue = Queue(caller.state, caller.desired, db)
        if closed := queue.closed(item.project or "", item.type or ""):
            return closed
        if task.unmet:
            return queue.behind(task)
        if len(tasks.live(db)) >= caller.desired.limits.workers:
            return for_limit("workers", caller.desired.limits.workers)
        decided = queue.decide(explain=queue.depths[job(task).project, item.type or ""], projects=[job(task).project])
        return next((wait for each, wait in decided if each.item == item.id), None) or queue.behind(task)


def _of(problem: Problem, state: State = State.QUEUED, until: float | None = None) -> Wait:
    return Wait(problem.message, problem.fix, problem.reason, state=state, until=until)
