"""Finishing work in a worktree: committing what was left, and verifying it before an agent's `done` counts."""

import os

from reconciler.core.frozen import replace
from reconciler.core.model import DISPATCHER, Project
from reconciler.core.reasons import FleetError, Reason
from reconciler.store import database, tasks
from reconciler.store.inbox import Item
from reconciler.store.tasks import Hold
from reconciler.work import branches, git, leftovers, outcomes, repos, verify
from reconciler.work.branches import Place
from reconciler.work.caller import Caller
from reconciler.work.outcomes import Ending, Result
from reconciler.work.threads import post, require
from reconciler.work.verify import Answer


def commit(caller: Caller, project: Project, item: Item, where: Place) -> str:
    message = f"{item.title}\n\nLeft uncommitted by the agent that worked on item {item.id}."
    return leftovers.commit_leftovers(project, where.path, where.branch, message, caller.desired.env_files)


def with_work(caller: Caller, item: Item, result: Result) -> Result:
    """Commit what the item's worker left, and add the branch's commit and diffstat to its result."""
    project = caller.desired.projects.get(item.project or "")
    if not (project and item.worktree and item.branch):
        return result
    try:
        head = commit(caller, project, item, Place(item.worktree, item.branch))
        return replace(result, head=head, diffstat=str(branches.diffstat(project, item.branch)))
    except FleetError as error:
        trouble = f"What it left is still in {item.worktree}, as it could not be committed: {error}"
        if result.ending not in (Ending.INTERRUPTED, Ending.TIMEOUT) and (
            pause := outcomes.waited_out(project, trouble)
        ):
            return replace(pause, reply=result.reply)
        if result.ending is Ending.REPORT:
            return replace(result, ending=Ending.STUCK, detail=trouble, problem=error.problem)
        return replace(result, detail=f"{result.detail}\n{trouble}".strip())


def before_done(caller: Caller, number: int, text: str) -> bool:
    """Verify for an agent's `done`, and say whether to close the item now. A worker's is closed once it has ended."""
    with database.reading(caller.state) as db:
        item, task = require(db, number), tasks.get(db, number)
    own = caller.own_item == number and task is not None and task.live
    if task and task.hold is Hold.PROPOSED:
        fix = f"The owner can run `fleet approve {item.parent}`."
        raise FleetError(Reason.WRONG_STATUS, f"#{number} is part of a plan that waits for approval", fix)
    project = caller.desired.projects.get(item.project or "")
    if project and project.verify and (where := _work_on(caller, project, item)):
        if task and task.live and not own:
            fix = f"Let it finish, or run `fleet cancel {number}` first."
            raise FleetError(Reason.BUSY, f"#{number} cannot be verified while its worker changes it", fix)
        _require_verified(caller, project, item, where)
    if own:
        with database.writing(caller.state) as db:
            post(caller, number, "note", "It says that it is done. The item is closed once it has ended.")
            tasks.update(db, number, report=text or "Done.")
    return not own


def _work_on(caller: Caller, project: Project, item: Item) -> Place | None:
    """Where the item's commits are, if it has any: in its own worktree, or in that of the agent that has it."""
    if item.assignee == DISPATCHER and item.worktree and item.branch:
        where = Place(item.worktree, item.branch)
        left = os.path.isdir(where.path) and leftovers.pending(project, where.path, caller.desired.env_files)
        return where if left or branches.diffstat(project, where.branch).commits else None
    unit = caller.desired.unit(caller.actor)
    if unit and unit.project == project.name and unit.branch:
        tip = git.tip(repos.root(project), unit.branch)
        if tip and not git.contains(repos.root(project), repos.base(project)[1], tip):
            return Place(unit.launch.cwd, unit.branch)
    return None


def _require_verified(caller: Caller, project: Project, item: Item, where: Place) -> None:
    if not os.path.isdir(where.path):
        branches.prepare(caller.state, project, where, {}, os.environ)
    commit(caller, project, item, where)
    found = verify.verify(project, where.path, os.environ, caller.desired.env_files, caller.desired.limits.timeout)
    assert found is not None
    outcomes.tell_verification(caller, item.id, found)
    if found.answer is not Answer.PASSED:
        fix = f"Put that right in {where.path}, or ask the owner."
        raise FleetError(found.reason, f"#{item.id} is not done: {found}", fix)
