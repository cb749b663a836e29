"""The turns of a worker's agent: its conversation, what they used, and what the last of them comes to."""

import time

from reconciler.agents.results import NO_USAGE, REFUSALS, Outcome, TurnResult, Usage
from reconciler.agents.turn import run_turn
from reconciler.core.codec import dumps, loads_or_none
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Launch
from reconciler.core.reasons import Problem, Reason
from reconciler.core.text import span
from reconciler.store import inbox, tasks
from reconciler.store.database import Database
from reconciler.work import budget, completion, git, stray_turns, task_prompts
from reconciler.work.outcomes import Ending, Result
from reconciler.work.task_status import require_task
from reconciler.work.worker_slot import Slot


class Conversation(Frozen):
    cli: str | None = None
    session: str | None = None
    usage: Usage = NO_USAGE
    heard: int = 0
    """The last event of the thread that it holds."""


class Turns:
    def __init__(self, slot: Slot, launch: Launch) -> None:
        self._slot, self._launch = slot, launch
        self.usage: Usage | None = None
        """None until an agent has run."""
        self.answered = False
        self._entry = slot.task.slot or 0
        self._heard, self._news = 0, ""
        stored = loads_or_none(Conversation, slot.task.conversation)
        self._conversation = stored if stored and stored.cli == launch.cli else Conversation(launch.cli)

    @property
    def resumable(self) -> str | None:
        """The conversation as it is stored, if it can be resumed."""
        return dumps(self._conversation) if self._conversation.session else None

    def hear_thread(self, db: Database) -> None:
        """Count the thread as given to the agent. A resumed conversation gets only what is new to it."""
        self._heard = inbox.last_event(db)
        tasks.update(db, self._slot.task.id, heard=self._heard)
        if self._conversation.session:
            self._news = task_prompts.resumed(db, self._slot.task, self._conversation.heard)

    def run(self, prompt: str) -> Result:
        """Run turns for as long as each one ends only because it ran out, and has changed something."""
        slot = self._slot
        said = self._news or prompt
        head = self._launch.cli and git.tip(slot.where.path, slot.where.branch)
        while True:
            turn = self._turn(said)
            if slot.stop.requested:
                return Result(Ending.INTERRUPTED, reply=turn.reply)
            if turn.outcome is Outcome.CANNOT_RESUME and self._conversation.session:
                slot.note("Its conversation could not be resumed, so it starts afresh from the thread.")
                self._conversation, said = Conversation(self._launch.cli), prompt
                continue
            if turn.outcome is not Outcome.OUT_OF_TURNS:
                return self._result(turn)
            before, head = head, completion.commit(slot.caller, slot.project, slot.task.item, slot.where)
            if head == before:
                return self._result(replace(turn, detail="it ran out of turns, and the last of them changed nothing"))
            entry = budget.reserve(
                slot.caller.state, slot.caller.desired.limits, slot.caller.actor, slot.project.name, slot.task.id
            )
            if isinstance(entry, budget.Spent):
                return Result(Ending.PAUSED, entry.problem.message, turn.reply)
            slot.note("It ran out of turns while making progress, and goes on.")
            self._entry, said = entry, task_prompts.GO_ON if self._conversation.session else prompt

    def _turn(self, prompt: str) -> TurnResult:
        slot = self._slot
        with slot.stop.cutting_short(), stray_turns.recording(slot.folder) as started:
            turn = run_turn(
                self._launch,
                prompt,
                session=self._conversation.session,
                cwd=slot.where.path,
                folder=slot.folder,
                timeout=slot.deadline - time.monotonic(),
                usage_so_far=self._conversation.usage,
                env=slot.env,
                verify=slot.project.verify,
                started=started,
            )
        if turn.answered:  # A conversation that the model has not had a word in is not worth resuming.
            self._conversation = Conversation(self._launch.cli, turn.session, turn.usage_so_far, self._heard)
        self.answered |= turn.answered or not self._launch.cli
        used = turn.usage
        self.usage = (self.usage or NO_USAGE).plus(used)

        def keep(db: Database) -> None:
            budget.charge(slot.caller.state, self._entry, used.input_tokens, used.output_tokens, used.cost)
            tasks.update(db, slot.task.id, conversation=dumps(self._conversation))

        if self._launch.cli:
            slot.store(keep)
        return turn

    def _result(self, turn: TurnResult) -> Result:
        slot = self._slot
        if reason := REFUSALS.get(turn.outcome):
            problem = Problem(reason, turn.detail or reason, turn.fix)
            return Result(Ending.PAUSED, f"{reason}: {turn.detail}", problem=problem, retry_after=turn.retry_after)
        if turn.outcome is Outcome.TIMED_OUT:
            return Result(Ending.TIMEOUT, f"it timed out after {span(slot.kind.timeout)}", turn.reply)
        if turn.unstarted:
            return Result.stuck(Problem(Reason.START_FAILED, turn.detail))
        # What it gave to `fleet done` is a report too.
        reply = turn.reply or slot.store(lambda db: require_task(db, slot.task.id).report) or ""
        if turn.outcome is Outcome.OK and reply:
            return Result(Ending.REPORT, reply=reply, denied=turn.denied)
        if turn.outcome is Outcome.OK:
            return Result(Ending.SILENCE, "it ended in silence, with no report", denied=turn.denied)
        if reply or turn.outcome is Outcome.OUT_OF_TURNS:
            return Result(Ending.PARTIAL, f"it gave only a partial report: {turn.detail}", reply, denied=turn.denied)
        return Result(Ending.CRASH, f"it crashed: {turn.detail}", denied=turn.denied)
