"""What becomes of an item when its worker ends. The worker reports here, as does the dispatcher for one that died."""

import errno
import os
import time
from enum import StrEnum

from reconciler.agents.results import NO_USAGE, Usage
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import OnExhaust, Project, TaskType
from reconciler.core.reasons import FleetError, Problem, Reason
from reconciler.core.text import one_line, span
from reconciler.store import database, inbox, outbox, tasks
from reconciler.store.database import Database
from reconciler.store.inbox import Status
from reconciler.store.tasks import Hold, Stage, Task
from reconciler.work import budget, fan_out, items, needs, orders, waiting
from reconciler.work.caller import OWNER, Caller
from reconciler.work.task_status import refresh, require_task
from reconciler.work.threads import MAX_TEXT, Labels, clipped, post
from reconciler.work.verify import Answer, Verification
lazy from reconciler.work import plans

STARTING = "starting"
INTERRUPTIONS = 5
"""In a row. They spend no attempts, so an agent that keeps killing its own worker would otherwise run for ever."""
_FIRST_PAUSE, _LONGEST_PAUSE = 30.0, 900.0
_UNWRITABLE = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)]


class Ending(StrEnum):
    """Each is the kind of the event that tells of it."""

    REPORT = "report"
    PARTIAL = "partial-report"
    CRASH = "crash"
    SILENCE = "silence"
    TIMEOUT = "timeout"
    INTERRUPTED = "interrupted"
    """Stopped from outside. It is told as `cancelled`, `parked` or `stopped` when that is why."""
    PAUSED = "paused"
    """By what will pass: a rate limit, a missing login, the budget, a full disk or a missing repository."""
    STUCK = "stuck"


class Result(Frozen):
    ending: Ending
    detail: str = ""
    """What happened, in our words."""
    reply: str = ""
    problem: Problem | None = None
    retry_after: float | None = None
    head: str | None = None
    diffstat: str = ""
    usage: Usage | None = None
    """None when no agent ran, or it was paused before its model had answered."""
    conversation: str | None = None
    denied: tuple[str, ...] = ()

    @classmethod
    def stuck(cls, problem: Problem) -> Result:
        return cls(Ending.STUCK, f"{problem.reason}: {problem.message}", problem=problem)


def waited_out(project: Project, trouble: str) -> Result | None:
    """A pause, if the trouble is the machine's. Otherwise one full disk would block a whole queue for good."""
    if missing := waiting.missing_repo(project):
        return Result(Ending.PAUSED, f"{missing.reason}: {missing.message}")
    # Git does not always say why it could not write.
    if any(cause in trouble for cause in _UNWRITABLE) or (trouble and _is_full(project)):
        problem = Problem(Reason.STORE_UNAVAILABLE, one_line(trouble, 400), "Free some space, or mend the disk.")
        return Result(Ending.PAUSED, problem.message, problem=problem, retry_after=5.0)
    return None


def _is_full(project: Project) -> bool:
    disk = os.statvfs(project.repo or "/")
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < 2**20


def unheard(db: Database, task: Task) -> bool:
    """Whether the owner has written to it since its agent was last given the thread."""
    said = inbox.thread(db, task.id, 100, kinds=["reply", "answer", "retry", "unpark"])
    return any(event.id > task.heard and event.actor == OWNER and event.text for event in said)


def timed(task: Task, result: Result, ended: float) -> Result:
    """A worker that was stopped, or died, after its deadline has timed out."""
    late = task.deadline is not None and ended > task.deadline and not task.called_off
    if late and result.ending in (Ending.INTERRUPTED, Ending.CRASH):
        return replace(result, ending=Ending.TIMEOUT, detail="it timed out, and its worker had to be stopped")
    return result


def tell(caller: Caller, number: int, result: Result) -> None:
    """Put a worker's result on the thread. A report is also kept, so that a stop during `verify` does not lose it."""
    with database.writing(caller.state) as db:
        task, kind, detail = require_task(db, number), str(result.ending), result.detail
        if result.ending is Ending.INTERRUPTED and (task.item.closed or task.hold in (Hold.CANCELLED, Hold.PARKED)):
            kind = task.hold or "stopped"
            detail = f"The worker was stopped, as the item is {task.hold or task.item.status}."
        elif result.ending is Ending.REPORT and task.stage is Stage.DIAGNOSIS:
            kind = "diagnosis"
        elif result.ending is Ending.REPORT and not task.item.closed:
            tasks.update(db, number, report=result.reply)
        usage, fix = result.usage or NO_USAGE, result.problem.fix if result.problem else ""
        if result.ending is Ending.STUCK:
            fix = f"{fix} `fleet retry {number}` then lets it go on.".strip()
        denied = one_line(f"was denied {', '.join(dict.fromkeys(result.denied))}") if result.denied else ""
        figures = " · ".join(filter(None, (result.diffstat, _cost(result.usage), denied)))
        text = "\n\n".join(filter(None, (f"{detail}\n{fix}".strip(), clipped(result.reply, MAX_TEXT - 8192), figures)))
        data = {"figures": figures, "commit": result.head, "tokens": usage.tokens, "cost": usage.cost}
        post(caller, number, kind, text, data=data | ({"denied": result.denied} if result.denied else {}))
        tasks.update(db, number, head=result.head or task.head, conversation=result.conversation or task.conversation)


def tell_verification(caller: Caller, number: int, found: Verification) -> None:
    with database.writing(caller.state) as db:
        post(caller, number, "verify", str(found), data=found.event_data)
        if found.commit:
            tasks.update(
                db, number, head=found.commit, verified=found.commit if found.answer is Answer.PASSED else None
            )


def release(caller: Caller, task: Task, used: bool) -> None:
    """Free the task's slot. One in which no agent ran does not count against `daily_runs`."""
    with database.writing(caller.state) as db:
        if task.slot and not used:
            budget.refund(caller.state, task.slot)
        tasks.update(db, task.id, slot=None, run=None, deadline=None)
        if task.item.status_line == STARTING:
            inbox.update(db, task.id, status_line="")
        refresh(caller, task.id)


def settle(caller: Caller, number: int, result: Result, found: Verification | None = None) -> None:
    """Free the slot and apply the table of outcomes. The result has been told."""
    with database.writing(caller.state) as db:
        if found:
            tell_verification(caller, number, found)
        task = require_task(db, number)
        crashed = result.ending in (Ending.CRASH, Ending.TIMEOUT)
        release(caller, task, used=crashed or result.usage is not None)
        kind = waiting.kind_of(caller.desired, task)
        if task.item.closed:
            inbox.update(db, number, status_line="")
        elif task.hold:
            pass
        elif inbox.open_needs(db, number):
            tasks.update(db, number, report=None)
            inbox.update(db, number, status_line="waits for the owner's answer")
        elif kind is None or result.ending is Ending.INTERRUPTED:
            _interrupted(db, task)
        elif result.ending is Ending.PAUSED:
            _pause(db, task, kind, result)
        elif result.ending is Ending.STUCK:
            _block(db, task, result.problem or Problem(Reason.BLOCKED, result.detail))
        elif task.stage is Stage.DIAGNOSIS:
            tasks.update(db, number, stage=Stage.LAST_TRY, conversation=None, report=None)
            inbox.update(db, number, status_line="gets one more attempt, after a diagnosis")
        elif result.ending is Ending.REPORT:
            _reported(caller, db, task, kind, result, found)
        else:
            _failed(caller, db, task, kind, result.detail)
        refresh(caller, number)
        if task.family:
            fan_out.gather(caller.as_fleet(), task.family)


def _reported(
    caller: Caller, db: Database, task: Task, kind: TaskType, result: Result, found: Verification | None
) -> None:
    if unheard(db, task):
        tasks.update(db, task.id, report=None)
        inbox.update(db, task.id, status_line="goes on with what the owner has added")
    elif found and found.answer is Answer.COULD_NOT_RUN:
        fix = f"Correct projects.{task.item.project}.verify, and run `fleet apply`."
        post(caller.as_fleet(), task.id, "note", f"{fix} `fleet retry {task.id}` then repeats only `verify`.")
        _block(db, task, Problem(Reason.VERIFY_COULD_NOT_RUN, f"verify could not run: {found.why}", fix))
    elif found and found.answer is Answer.FAILED:
        _failed(caller, db, task, kind, f"verify failed: {found.why}")
    elif mistake := _file_outputs(caller, task, result.reply):
        post(caller.as_fleet(), task.id, "rejected", mistake)
        _failed(caller, db, task, kind, mistake)
        # The work stands. Its agent has only to put the block right.
        tasks.update(db, task.id, conversation=task.conversation)
    elif task.item.type != orders.PLAN:
        line = f"{'verified' if found else 'unverified'}, {result.diffstat}"
        items.close(caller.as_fleet(), task.id, Status.DONE, line, Labels(status_line=line))


def _file_outputs(caller: Caller, task: Task, report: str) -> str:
    """What is wrong with a plan's tasks or a review's findings, if anything. Then none of them is filed."""
    if task.item.type not in (orders.PLAN, orders.REVIEW):
        return ""
    try:
        (plans.propose if task.item.type == orders.PLAN else plans.file_findings)(caller.as_fleet(), task, report)
    except FleetError as error:
        if error.problem.reason is Reason.STORE_UNAVAILABLE:
            raise
        return f"its report could not be filed: {error}. {error.problem.fix}".strip()
    return ""


def _failed(caller: Caller, db: Database, task: Task, kind: TaskType, why: str) -> None:
    number, spent, fleet = task.id, task.spent + 1, caller.as_fleet()
    line = one_line(f"attempt {spent} failed: {why}")
    tasks.update(db, number, spent=spent, conversation=None, report=None)
    inbox.update(db, number, status_line=line)
    if spent < attempts(task, kind) and task.stage is Stage.WORK:
        return
    if task.family or kind.on_exhaust is OnExhaust.CANCEL:
        items.close(fleet, number, Status.FAILED, f"No attempts are left: {line}")
        if not task.family:
            _notify(db, task, "failed", f"#{number} failed: {line}")
    elif kind.on_exhaust is OnExhaust.RESEARCH and task.stage is Stage.WORK:
        tasks.update(db, number, stage=Stage.DIAGNOSIS)
    else:
        tasks.update(db, number, hold=Hold.EXHAUSTED)
        question = f"No attempts are left: {line}\nRetry it, drop it, or give advice for the next attempts."
        needs.ask(fleet, number, question, options=("retry", "drop"), purpose=Hold.EXHAUSTED)


def _interrupted(db: Database, task: Task) -> None:
    recent = inbox.thread(db, task.id, INTERRUPTIONS, kinds=[*Ending, "retry", "spawn", "reopen"])
    if [event.kind for event in recent] == [Ending.INTERRUPTED] * INTERRUPTIONS:
        message = f"its worker was stopped from outside {INTERRUPTIONS} times in a row"
        _block(db, task, Problem(Reason.CRASH_LOOP, message, "Find what stops it: its own agent, or a lack of memory."))
    else:
        inbox.update(db, task.id, status_line="interrupted; no attempt was spent")


def attempts(task: Task, kind: TaskType) -> int:
    """How many it has in all. A fan-out spends its attempts side by side, not one after another."""
    return 1 if task.family else kind.attempts + (task.stage is Stage.LAST_TRY)


def _block(db: Database, task: Task, problem: Problem) -> None:
    tasks.update(db, task.id, hold=Hold.STUCK)
    inbox.update(db, task.id, status_line=one_line(problem.message))
    # One cause, such as a broken `setup`, may block a thousand items. The owner hears of it once a day.
    once = None if problem.reason is Reason.CONFLICT else f"{problem.reason}:{task.item.project}"
    _notify(db, task, "blocked", f"#{task.id} is blocked: {one_line(problem.message)}", problem, once)


def _pause(db: Database, task: Task, kind: TaskType, result: Result) -> None:
    inbox.update(db, task.id, status_line=one_line(result.detail))
    if (problem := result.problem) is None:
        return
    growth = 2 ** ([event.kind for event in inbox.thread(db, task.id, 6, kinds=[*Ending])].count(Ending.PAUSED) - 1)
    # A short wait that keeps proving too short grows all the same.
    pause = max(
        result.retry_after or 0.0, min(growth * (growth if result.retry_after else _FIRST_PAUSE), _LONGEST_PAUSE)
    )
    account = waiting.account(kind.launch)
    fix = f"{problem.fix} It is tried again after {span(pause)}, or at once on `fleet retry {task.id}`.".strip()
    if problem.reason is Reason.NOT_LOGGED_IN:
        fix += " A key that you have just exported needs `fleet apply --restart dispatcher` first."
    tasks.pause(db, account, time.time() + pause, Problem(problem.reason, problem.message, fix))
    if problem.reason in (Reason.NOT_LOGGED_IN, Reason.STORE_UNAVAILABLE):
        once = f"{problem.reason}:{account}"
        _notify(db, task, problem.reason, f"workers cannot start: {problem.message}", problem, once)


def _notify(
    db: Database, task: Task, event: str, message: str, why: Problem | None = None, once: str | None = None
) -> None:
    fix = f"{why.fix if why else ''} See `fleet show {task.id}`, then `fleet retry {task.id}`.".strip()
    fields = {"item": task.id, "project": task.item.project, "title": task.item.title, "reason": why and why.reason}
    outbox.tell(db, event, message, once, fix=fix, **fields)


def _cost(usage: Usage | None) -> str:
    if usage is None:
        return ""
    cost = "no cost reported" if usage.cost is None else f"${usage.cost:.2f}"
    return f"{usage.tokens:,} tokens · {cost}" if usage.tokens else cost
