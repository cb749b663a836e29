"""Giving an item to a worker, stopping that worker, and letting it go on. These record intent; the dispatcher acts."""

from reconciler.core.model import DISPATCHER
from reconciler.core.reasons import FleetError, Reason, UsageError
from reconciler.store import database, inbox_streams, tasks
from reconciler.store.database import Database
from reconciler.store.inbox import Item, Status
from reconciler.store.tasks import Hold, Stage, Task
from reconciler.work import fan_out as fanning
from reconciler.work import items, needs, orders
from reconciler.work.caller import Caller
from reconciler.work.task_status import change, refresh, require_task
from reconciler.work.threads import UNCHANGED, Labels, checked, post, require, require_live
lazy from reconciler.work import commits, handovers, plans, repos, routing


def spawn(
    caller: Caller,
    number: int,
    brief: str = "",
    *,
    type: str | None = None,
    fan_out: int | None = None,
    allow_dirty: bool = False,
    labels: Labels = UNCHANGED,
) -> Item:
    """Queue the item for one worker, or for `fan_out` workers that each try it on their own."""
    brief = checked(brief)
    with database.reading(caller.state) as db:
        item = _spawnable(db, number)
    type = orders.require_type(caller.desired, type or item.type or orders.DEFAULT_TYPE)
    if fan_out is not None and (fan_out not in fanning.WIDTHS or type == orders.PLAN):
        widths = f"{fanning.WIDTHS[0]} to {fanning.WIDTHS[-1]}"
        raise UsageError(Reason.INVALID_VALUE, f"--fan-out takes {widths} attempts, at any type of work but a plan")
    _require_workplace(caller, item, type, allow_dirty)
    with database.writing(caller.state) as db:
        _spawnable(db, number)
        inbox_streams.withdraw(db, number)
        labels = labels._replace(status_line=labels.status_line or "")
        post(caller, number, "spawn", brief, data={"type": type}, labels=labels, type=type, assignee=DISPATCHER)
        tasks.update(db, number, hold=None, report=None, conversation=None, **({"brief": brief} if brief else {}))
        if fan_out:
            fanning.begin(caller, number, fan_out)
        refresh(caller, number)
        return require(db, number)


def _spawnable(db: Database, number: int) -> Item:
    item, task = require_live(db, number), tasks.get(db, number)
    needs.require_none(db, number)
    if item.project is None:
        raise FleetError(Reason.WRONG_STATUS, f"#{number} has no project", f"Run `fleet route {number} PROJECT` first.")
    if item.branch and item.assignee != DISPATCHER:
        raise FleetError(Reason.WRONG_STATUS, f"#{number} is under way with {item.assignee}", "Push a new item.")
    if task:
        _require_approved(task)
        if task.live or task.hold is Hold.FANNED_OUT:
            raise FleetError(Reason.BUSY, f"#{number} already has a worker", f"`fleet cancel {number}` stops it.")
        if task.parked:
            raise FleetError(Reason.WRONG_STATUS, f"#{number} is parked", f"Run `fleet unpark {number}`.")
    return item


def _require_workplace(caller: Caller, item: Item, type: str, allow_dirty: bool) -> None:
    desired = caller.desired
    project = routing.require_project(desired, item.project or "")
    repos.common_dir(project)
    if (declared := desired.types(project.name).get(type)) and (refusal := declared.refusal):
        raise FleetError(refusal.reason, refusal.message, refusal.fix)
    if not allow_dirty and (files := repos.uncommitted(project, desired.env_files)):
        raise FleetError(
            Reason.DIRTY_CHECKOUT,
            f"a worker would not see the uncommitted files in {project.repo}: {commits.listing(files)}",
            "Commit them, or add --allow-dirty to go on without them.",
        )


def cancel(
    caller: Caller, number: int, reason: str = "", labels: Labels = UNCHANGED, dry_run: bool = False
) -> list[Task]:
    """Stop the item's worker, and start no other until `retry` or `spawn`. Returns the tasks as they stood."""
    return _hold(caller, number, Hold.CANCELLED, reason, labels, dry_run)


def park(
    caller: Caller, number: int, reason: str = "", labels: Labels = UNCHANGED, dry_run: bool = False
) -> list[Task]:
    """As `cancel`, but `unpark` resumes its conversation, and `gc` keeps its worktree."""
    return _hold(caller, number, Hold.PARKED, reason, labels, dry_run)


def _hold(caller: Caller, number: int, hold: Hold, reason: str, labels: Labels, dry_run: bool) -> list[Task]:
    reason, verb = checked(reason), "park" if hold is Hold.PARKED else "cancel"
    with (database.reading if dry_run else database.writing)(caller.state) as db:
        chosen = _workers_of(db, number)
        for task in chosen:
            _require_approved(task)
            if task.hold is Hold.EXHAUSTED:
                needs.require_none(db, task.id)
            if not dry_run and task.hold is not hold:
                line = f"{hold} by {caller.actor}" + (f": {reason}" if reason else "")
                change(caller, task.id, verb, reason, line, labels, hold=hold)
                if task.family:
                    fanning.gather(caller.as_fleet(), task.family)
        return chosen


def held_json(number: int, hold: str, chosen: list[Task], dry_run: bool = False) -> dict[str, object]:
    """What `cancel` or `park` returned."""
    stopping = [task.id for task in chosen if task.live]
    return {"id": number, hold: [task.id for task in chosen], "stopping": stopping, "dry_run": dry_run}


def approve(caller: Caller, number: int) -> Item:
    """Let a pipeline's item go on, or a plan's tasks start."""
    return handovers.approve(caller, number) or plans.approve(caller, number)


def unpark(caller: Caller, number: int, note: str = "", labels: Labels = UNCHANGED) -> Item:
    with database.writing(caller.state) as db:
        if not (parked := [task for task in _workers_of(db, number) if task.parked]):
            raise FleetError(Reason.WRONG_STATUS, f"#{number} is not parked", f"See `fleet show {number}`.")
        for task in parked:
            report = None if note else task.report
            change(caller, task.id, "unpark", checked(note), "", labels, hold=None, report=report)
        return require(db, number)


def retry(caller: Caller, number: int, note: str = "", labels: Labels = UNCHANGED) -> Item:
    """Give a task all of its attempts again, whatever had blocked it."""
    caller.require_owner("retry")
    with database.writing(caller.state) as db:
        task = require_task(db, number)
        _require_approved(task)
        if task.item.status is Status.FAILED:
            items.reopen(caller, number)
        require_live(db, number)
        needs.withdraw(db, number, Hold.EXHAUSTED)
        chosen = needs.withdraw(db, number, Hold.FANNED_OUT)
        needs.require_none(db, number)
        if (task.live and not task.hold) or (task.hold is Hold.FANNED_OUT and not chosen):
            fix = f"`fleet reply {number} TEXT` gives it more to go on, and `fleet cancel {number}` stops it."
            raise FleetError(Reason.BUSY, f"#{number} has a worker now", fix)
        tasks.end_pauses(db)
        start_over(caller, number, checked(note), labels, keep_report=task.hold is Hold.STUCK and not note)
        return require(db, number)


def start_over(
    caller: Caller, number: int, note: str = "", labels: Labels = UNCHANGED, keep_report: bool = False
) -> None:
    """With `keep_report`, work that was only waiting for `verify` is not done again."""
    with database.writing(caller.state):
        fanning.end(caller, number)
        afresh = {"hold": None, "spent": 0, "stage": Stage.WORK, "conversation": None}
        change(caller, number, "retry", note, "", labels, **afresh, **({} if keep_report else {"report": None}))


def _workers_of(db: Database, number: int) -> list[Task]:
    """The task itself, or for a fan-out its unfinished attempts."""
    require_live(db, number)
    task = require_task(db, number)
    if task.hold is not Hold.FANNED_OUT:
        return [task]
    needs.require_none(db, number)
    return [attempt for attempt in tasks.family(db, number) if not attempt.item.closed]


def _require_approved(task: Task) -> None:
    if task.hold in (Hold.PLANNED, Hold.PROPOSED):
        plan = task.id if task.hold is Hold.PLANNED else task.item.parent
        fix = f"The owner can run `fleet approve {plan}` or `fleet drop {plan}`."
        raise FleetError(Reason.WRONG_STATUS, f"the plan #{plan} waits for approval", fix)
