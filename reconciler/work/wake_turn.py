"""One turn of a `wake` unit: from a batch to a prompt, through the agent, and from its result to the threads."""

from collections.abc import Callable, Mapping

from reconciler.agents.results import NO_USAGE, REFUSALS, Outcome, TurnResult, Usage
from reconciler.agents.turn import run_turn
from reconciler.core import names
from reconciler.core.codec import loads_or_none
from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Launch, Unit
from reconciler.core.reasons import FleetError
from reconciler.store import database, inbox, inbox_streams, outbox
from reconciler.store.database import Database
from reconciler.work import briefs, budget, intake, stray_turns, turn_text
from reconciler.work.caller import Caller
from reconciler.work.intake import Batch
from reconciler.work.threads import post, require
lazy from reconciler.work import pipelines

_REMEMBERED = 200
_BRIEF_EVERY = 20
"""Turns. A CLI that compacts a long conversation keeps only a summary of the brief."""


class Conversation(Frozen):
    place: str = ""
    """The CLI and directory that it belongs to."""
    session: str | None = None
    usage: Usage = NO_USAGE
    brief: str = ""
    """A digest of the brief that it was last given."""
    since_brief: int = 0
    """The turns that the model has answered since then."""
    seen: Mapping[str, int] = {}
    """By item, the last event that it was told of."""


def could_not_be_had(result: TurnResult) -> bool:
    """Whether the turn failed for a cause that has nothing to do with its events."""
    return result.unstarted or result.outcome in REFUSALS


class Turn:
    def __init__(self, caller: Caller, unit: Unit, launch: Launch, batch: Batch) -> None:
        self.caller, self.unit, self._launch, self.batch = caller, unit, launch, batch
        self._fresh = Conversation(f"{launch.cli} {launch.cwd}")
        self._conversation: Conversation | None = None
        self._hand_on: Callable[[], None] | None = None
        project = caller.desired.projects.get(unit.project or "")
        self._verify = project.verify if project else ()
        self._in_pipeline = project is not None and unit.id.partition("/")[2] in project.pipeline

    def run(self) -> TurnResult | None:
        """None when a pipeline's work could not be brought into the role's worktree."""
        extra = self._prepare() if self._in_pipeline else {}
        if self._in_pipeline and not extra:
            return None
        stored = self._stored()
        if stored.session and 0 < intake.failures(self.batch) == self.caller.desired.limits.attempts - 1:
            # The fault may lie in the conversation, such as one that has outgrown the model.
            result = self.converse(self._fresh, extra, "its turns keep failing")
        else:
            result = self.converse(stored, extra)
            if result.outcome is Outcome.CANNOT_RESUME:
                with database.writing(self.caller.state) as db:
                    self.charge(result)
                    inbox_streams.set_conversation(db, self.caller.actor, {})
                result = self.converse(self._fresh, extra, result.detail or "the agent does not have it")
        return self._finish_role(result) if self._in_pipeline and result.outcome is Outcome.OK else result

    def charge(self, result: TurnResult) -> None:
        usage = result.usage
        budget.charge(self.caller.state, self.batch.entry, usage.input_tokens, usage.output_tokens, usage.cost)

    def settle(self, result: TurnResult) -> None:
        """The replies and the acknowledgement are stored together, or not at all."""
        caller, batch = self.caller, self.batch
        with database.writing(caller.state) as db:
            self.charge(result)
            if self._conversation and self._conversation.session:
                inbox_streams.set_conversation(db, caller.actor, self._conversation)
            if could_not_be_had(result):
                intake.give_back(caller, batch, refund=not result.answered)
            elif result.outcome is not Outcome.OK:
                self._fail(db, result)
            else:
                self._succeed(db, result)

    def is_in(self, db: Database) -> bool:
        """False once the database has been replaced, when the same numbers mean other items."""
        taken = self.batch.parts[0].item
        found = inbox.item(db, taken.id)
        return found is not None and found.created == taken.created

    def _succeed(self, db: Database, result: TurnResult) -> None:
        """A model may pass over an item. One of several then gets a turn of its own, and a lone one gets a note."""
        caller, parts = self.caller, self.batch.parts
        numbers = [part.item.id for part in parts]
        texts, addressed = turn_text.replies(result.reply, numbers), turn_text.addressed(result.reply, numbers)
        may_pass_over = self._launch.cli is not None and not self._in_pipeline
        for item, deliveries in parts:
            passed_over = may_pass_over and item.id not in addressed and require(db, item.id).updated == item.updated
            if passed_over and len(parts) > 1:
                inbox_streams.count(db, deliveries, alone=True)
                continue
            denied = {"denied": result.denied} if result.denied else None
            if passed_over:
                post(caller.as_fleet(), item.id, "note", f"{caller.actor} read this, and did not reply.", data=denied)
            elif texts[item.id]:
                post(caller, item.id, "reply", texts[item.id], data=denied)
            inbox_streams.acknowledge(db, deliveries)
        if self._hand_on:
            self._hand_on()

    def _fail(self, db: Database, result: TurnResult) -> None:
        unit, batch = self.caller.actor, self.batch
        intake.fail(self.caller, batch, result.detail or result.outcome)
        if result.outcome is Outcome.TIMED_OUT:
            message = f"{unit} reached turn_timeout on {batch.label}: it {result.detail}"
            fix = "Raise limits.turn_timeout if its turns need longer."
            outbox.tell(db, "turn-timeout", message, f"turn-timeout:{unit}", unit=unit, fix=fix)

    def _stored(self) -> Conversation:
        with database.reading(self.caller.state) as db:
            stored = loads_or_none(Conversation, inbox_streams.conversation(db, self.caller.actor))
        return stored if stored and stored.place == self._fresh.place else self._fresh

    def converse(self, conversation: Conversation, extra: Mapping[int, str], lost: str = "") -> TurnResult:
        """`lost` says why an earlier conversation is not being resumed."""
        caller, batch = self.caller, self.batch
        brief = briefs.compose(caller.desired, self.unit)
        digest = names.digest(brief.encode())
        briefed = digest != conversation.brief or conversation.since_brief >= _BRIEF_EVERY
        sections = [brief] if briefed else []
        if lost:
            said = f"The conversation of {caller.actor} could not be resumed ({lost}). It starts afresh from the brief"
            sections.append(f"{said} and the thread.\n")
            with database.writing(caller.state):
                for part in batch.parts:
                    post(caller.as_fleet(), part.item.id, "note", sections[-1].strip())
        with database.reading(caller.state) as db:
            sections += (
                turn_text.describe(db, caller.actor, batch, conversation.seen, extra),
                turn_text.how_to_reply(batch),
            )
        folder = caller.state.unit(caller.actor)
        with stray_turns.recording(folder) as started:
            result = run_turn(
                self._launch,
                "\n".join(sections),
                session=conversation.session,
                cwd=self._launch.cwd or folder,
                folder=folder,
                timeout=caller.desired.limits.turn_timeout,
                usage_so_far=conversation.usage,
                started=started,
                verify=self._verify,
            )
        if result.remembered or result.outcome is Outcome.OK:
            told = {str(part.item.id): part.deliveries[-1].event.id for part in batch.parts}
            latest = sorted({**conversation.seen, **told}.items(), key=lambda pair: pair[1])[-_REMEMBERED:]
            since_brief = (0 if briefed else conversation.since_brief) + result.answered
            conversation = replace(conversation, brief=digest, since_brief=since_brief, seen=dict(latest))
        # A new conversation in which nothing has happened is not worth resuming.
        if result.outcome is Outcome.OK or result.answered or conversation.session:
            self._conversation = replace(conversation, session=result.session, usage=result.usage_so_far)
        return result

    def _prepare(self) -> dict[int, str]:
        caller, parts = self.caller, self.batch.parts
        try:
            extra = pipelines.before_turn(caller, [part.item.id for part in parts])
        except FleetError as error:
            intake.set_aside(caller, parts[0], f"{caller.actor} cannot begin: {error}. {error.problem.fix}".strip())
            return {}
        self.batch = intake.narrow(caller, self.batch, extra)
        return extra

    def _finish_role(self, result: TurnResult) -> TurnResult:
        try:
            numbers = [part.item.id for part in self.batch.parts]
            self._hand_on = pipelines.after_turn(self.caller, numbers, result.reply)
        except FleetError as error:
            return replace(result, outcome=Outcome.FAILED, detail=f"could not be handed on: {error}")
        return result
