"""The program of a worker unit. It supervises one agent on one item, and it is what reports, never the agent.

Its steps:

    take the slot ─▶ worktree, dependencies, setup ─▶ the agent's turns ─▶ commit what is left ─▶ verify ─▶ settle
"""

import os
import sys
import time

from reconciler.core import names, placeholders
from reconciler.core.codec import loads
from reconciler.core.frozen import replace
from reconciler.core.model import Launch, Permissions
from reconciler.core.reasons import FleetError, Reason
from reconciler.core.text import span
from reconciler.host.state import StateDir, write_atomically
from reconciler.store import database, inbox, tasks
from reconciler.store.database import Database
from reconciler.store.tasks import Stage
from reconciler.work import (
    branches,
    commits,
    completion,
    git,
    orders,
    outcomes,
    repos,
    stray_turns,
    task_prompts,
    verify,
)
from reconciler.work.caller import Caller
from reconciler.work.interruption import Interruption
from reconciler.work.outcomes import Ending, Result
from reconciler.work.task_status import require_task
from reconciler.work.threads import Labels, post
from reconciler.work.worker_slot import NotOurs, Slot, log, take
from reconciler.work.worker_turns import Turns

_ONLY_READ = (orders.PLAN, orders.RESEARCH, orders.REVIEW)
_INTERRUPTED = "The worker was stopped before it had finished."


class Worker:
    def __init__(self, slot: Slot, launch: Launch) -> None:
        self._slot, self._launch, self._turns = slot, launch, Turns(slot, launch)

    def run(self) -> None:
        slot = self._slot
        slot.stop.watch(slot.is_called_off)
        if slot.task.item.type in (orders.PLAN, orders.REVIEW):
            # What files its report is loaded now: by the time it ends, the package may have been upgraded.
            from reconciler.work import batches, plans, report_blocks  # noqa: F401
        result, found, caller, number = self._work(), None, slot.caller, slot.task.id
        log(f"{result.ending}: {result.detail}\n{result.reply}".strip())
        if result.ending is Ending.REPORT and slot.store(lambda db: self._to_verify(db, result)):
            with slot.stop.cutting_short():
                env_files = caller.desired.env_files
                found = verify.verify(slot.project, slot.where.path, slot.env, env_files, slot.kind.timeout)
            log(str(found))
            if slot.stop.requested:
                result, found = replace(result, ending=Ending.INTERRUPTED, detail=_INTERRUPTED, reply=""), None
            elif found and (pause := outcomes.waited_out(slot.project, found.why)):
                result, found = replace(pause, usage=result.usage), None

        def finish(db: Database) -> None:
            final = outcomes.timed(require_task(db, number), result, time.monotonic())
            if final.ending is not Ending.REPORT:
                outcomes.tell(caller, number, final)
            outcomes.settle(caller, number, final, found)

        slot.store(finish)

    def _work(self) -> Result:
        slot = self._slot
        try:
            with slot.stop.cutting_short(slot.deadline):
                prompt = self._prepare()
            if slot.must_end:
                return self._cut_short()
            result = Result(Ending.REPORT, reply=slot.task.report or "") if prompt is None else self._turns.run(prompt)
        except FleetError as error:
            if slot.must_end:
                result = self._cut_short()
            else:
                result = outcomes.waited_out(slot.project, str(error)) or Result.stuck(error.problem)
            if self._turns.usage is None:
                return result
        except NotOurs:
            completion.with_work(slot.caller, slot.task.item, self._cut_short())
            raise
        stopping = slot.stop.requested
        whole = completion.with_work(slot.caller, slot.task.item, result)
        if slot.stop.requested and not stopping:  # A stop signals our whole tree, which may have held that git.
            whole = completion.with_work(slot.caller, slot.task.item, result)
        if slot.stop.requested and whole.ending is not Ending.REPORT:
            whole = replace(whole, ending=Ending.INTERRUPTED, detail=_INTERRUPTED, problem=None)
        if result.ending is Ending.REPORT and whole.ending in (Ending.PAUSED, Ending.INTERRUPTED):
            # The report stands, so the next worker has only to commit and verify.
            slot.store(lambda db: self._tell_report(replace(result, usage=self._turns.usage)))
            whole = replace(whole, reply="")
        unpaid = whole.ending is Ending.PAUSED and not self._turns.answered
        return replace(whole, usage=None if unpaid else self._turns.usage, conversation=self._turns.resumable)

    def _tell_report(self, result: Result) -> None:
        """With no agent run, it is an earlier worker's report, which is on the thread."""
        if self._turns.usage is not None:
            outcomes.tell(self._slot.caller, self._slot.task.id, result)

    def _cut_short(self) -> Result:
        if self._slot.stop.requested:
            return Result(Ending.INTERRUPTED, _INTERRUPTED)
        limit = span(self._slot.kind.timeout)
        return Result(Ending.TIMEOUT, f"it timed out after {limit}, before its agent could start")

    def _prepare(self) -> str | None:
        """The prompt. None when an earlier worker's report stands, and only `verify` is left."""
        slot = self._slot
        caller, project, where, task = slot.caller, slot.project, slot.where, slot.task
        stray_turns.end(caller.state, caller.actor)
        try:
            branches.prepare(caller.state, project, where, self._dependencies(), slot.env)
        except commits.Conflict as conflict:
            fix = "Merge the base and the other dependencies into that item's branch, or `fleet unlink` it."
            raise FleetError(Reason.CONFLICT, f"its dependencies cannot be merged: {conflict}", fix) from None
        notes, context = [], ""
        if task.item.branch is None and (files := repos.uncommitted(project, caller.desired.env_files)):
            notes.append(f"The worker does not see the uncommitted files in {project.repo}: {commits.listing(files)}")
        if slot.kind.context:
            values = placeholders.values_for(caller.state.path, caller.actor, project.name, where.path)
            context, troubles = task_prompts.gather(slot.kind.context, where.path, slot.folder, values, slot.env)
            notes += troubles

        def begin(db: Database) -> str | None:
            inbox.update(db, task.id, branch=where.branch, worktree=where.path)
            for note in notes:
                post(caller.as_fleet(), task.id, "note", note)
            slot.task = now = require_task(db, task.id)
            if now.report is not None and not outcomes.unheard(db, now):
                return None
            line = f"attempt {now.spent + 1} of {outcomes.attempts(now, slot.kind)}"
            line = "diagnosing why its attempts failed" if now.stage is Stage.DIAGNOSIS else line
            labels = Labels(status_line=None if now.hold else line)
            post(caller, task.id, "start", f"{line.capitalize()}, in {where.path}", labels=labels)
            tasks.update(db, task.id, report=None)
            self._turns.hear_thread(db)
            return task_prompts.compose(db, caller.desired, now, slot.kind, self._launch, context)

        prompt = slot.store(begin)
        if prompt:
            write_atomically(names.brief_path(caller.state.path, caller.actor), prompt.encode(errors="replace"))
        return prompt

    def _dependencies(self) -> dict[str, str]:
        """The branch of each dependency in this project. One that has none passes on those of its own dependencies."""
        slot = self._slot
        found = {}
        with database.reading(slot.caller.state) as db:
            queue = tasks.dependencies(db, slot.task.id)
            seen = set(queue)
            for number in queue:
                item, task = inbox.item(db, number), tasks.get(db, number)
                if item and item.branch and item.project == slot.project.name:
                    found[f"#{number}"] = (item.branch, task and task.head)
                else:
                    queue += (earlier := [each for each in tasks.dependencies(db, number) if each not in seen])
                    seen.update(earlier)
        repo = repos.root(slot.project)
        return {label: git.tip(repo, branch) or head or branch for label, (branch, head) in found.items()}

    def _to_verify(self, db: Database, result: Result) -> bool:
        """Tell of the report, and say whether `verify` is to follow. If so, it gets a time limit of its own."""
        slot = self._slot
        self._tell_report(result)
        task = require_task(db, slot.task.id)
        if task.called_off or inbox.open_needs(db, task.id) or outcomes.unheard(db, task):
            return False
        only_reads = slot.kind.name in _ONLY_READ or self._launch.permissions is Permissions.READ_ONLY
        unchanged = result.diffstat == str(branches.Diffstat())
        if not slot.project.verify or task.stage is Stage.DIAGNOSIS or (only_reads and unchanged):
            return False
        tasks.update(db, task.id, deadline=time.monotonic() + slot.kind.timeout)
        inbox.update(db, task.id, status_line="verifying")
        return True


def main(home: str, unit: str, launch: str) -> int:
    caller = Caller(StateDir(home), unit)
    stop = Interruption(caller.state, unit, os.environ["FLEET_RUN"])
    try:
        if slot := take(caller, stop):
            stop.grace = min(slot.kind.stop_timeout / 2, 10.0)
            Worker(slot, loads(Launch, launch)).run()
    except NotOurs:
        log("The database no longer has this worker's item. Its work is on its branch.")
    except FleetError as error:
        log(f"{error.problem.reason}: {error}")
        return 1
    return 0


if __name__ == "__main__":
    # The next worker may wait for this one's exit, so the interpreter is not taken down piece by piece.
    os._exit(main(*sys.argv[1:]))
