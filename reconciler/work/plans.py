"""What a plan and a review leave behind: tasks that wait for the owner's approval, and findings filed as items."""

from reconciler.core import names
from reconciler.core.reasons import FleetError, Reason
from reconciler.store import database, tasks
from reconciler.store.inbox import Item, Status
from reconciler.store.tasks import Hold, Task
from reconciler.work import items, needs, orders
from reconciler.work.caller import Caller
from reconciler.work.task_status import change
from reconciler.work.threads import Labels, clipped, post, require
lazy from reconciler.work import batches, report_blocks


def propose(caller: Caller, plan: Task, report: str) -> None:
    """File the report's tasks, held, in place of any earlier ones. Raises FleetError when it has none that can be."""
    with database.writing(caller.state) as db:
        if entries := report_blocks.tasks(report):
            withdraw(caller, plan.id)
            order = orders.Order(priority=plan.item.priority)
            batches.push_entries(_author(caller, plan), entries, order, plan.item.project)
        if not (proposed := tasks.proposed_by(db, plan.id)):
            raise FleetError(Reason.INVALID_VALUE, f"it has no fenced `{report_blocks.TASKS}` block with a task in it")
        lines = []
        for task in proposed:
            after = ", ".join(f"#{number}" for number in tasks.dependencies(db, task.id) if number != plan.id)
            kind = (
                task.item.type if task.item.project == plan.item.project else f"{task.item.type} in {task.item.project}"
            )
            lines.append(f"#{task.id} {kind}: {task.item.title}" + (f" (after {after})" if after else ""))
        line = f"proposes {len(proposed)} task{'s' * (len(proposed) != 1)}"
        change(caller, plan.id, "proposal", "\n".join(lines), line, hold=Hold.PLANNED)
        question = f"The plan {line}: see `fleet graph {plan.id}`. Approve it, drop it, or say what to change."
        needs.ask(caller, plan.id, question, options=("approve", "drop"), purpose=Hold.PLANNED)


def approve(caller: Caller, number: int) -> Item:
    """Let a plan's tasks start."""
    caller.require_owner("approve")
    with database.writing(caller.state) as db:
        plan, proposed = tasks.get(db, number), tasks.proposed_by(db, number)
        if not (plan and (plan.hold is Hold.PLANNED or (plan.item.closed and proposed))):
            raise FleetError(Reason.WRONG_STATUS, f"#{number} does not wait for approval", "See `fleet needs`.")
        post(caller, number, "approve")
        for task in proposed:
            change(caller.as_fleet(), task.id, "approve", f"The plan #{number} was approved.", hold=None)
        if not require(db, number).closed:
            items.close(caller.as_fleet(), number, Status.DONE, labels=Labels(status_line="approved"))
        return require(db, number)


def withdraw(caller: Caller, number: int) -> None:
    """Drop the tasks of a plan that will not be approved."""
    with database.writing(caller.state) as db:
        for task in tasks.proposed_by(db, number):
            line = f"the plan #{number} was not approved with it"
            items.close(caller.as_fleet(), task.id, Status.DROPPED, line, Labels(status_line=line))


def file_findings(caller: Caller, review: Task, report: str) -> None:
    """Each goes to the project's lead. A review that runs again files only the titles that are new."""
    source = f"Found by the review #{review.id}, at commit {(review.head or '')[:12]} of {review.item.branch}."
    texts: dict[bytes, dict[bytes, int]] = {}
    with database.writing(caller.state):
        filed = []
        for finding in report_blocks.findings(report):
            # Two findings of one report may share a title and differ in their text.
            title, text = _folded(finding.title), _folded(finding.text)
            namesakes = texts.setdefault(title, {})
            place = namesakes.setdefault(text, len(namesakes))
            item, new = orders.push(
                _author(caller, review),
                clipped(f"{finding.text}\n\n{source}"),
                orders.Order(priority=finding.priority),
                project=review.item.project,
                key=f"finding/{review.family or review.id}/{names.digest(title)}/{place}",
                labels=Labels(finding.title),
            )
            filed += [f"#{item.id} {item.title}"] * new
        post(caller, review.id, "findings", "\n".join(filed) or "No new findings were filed.")


def _folded(text: str) -> bytes:
    return " ".join(text.casefold().split()).encode(errors="replace")


def _author(caller: Caller, task: Task) -> Caller:
    return Caller(caller.state, names.worker_id(task.item.project, task.id), caller.desired)
