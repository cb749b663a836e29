"""How a turn ended and what it used, in the same terms for every CLI."""

from enum import StrEnum

from reconciler.core.frozen import Frozen
from reconciler.core.reasons import Reason


class Outcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    TIMED_OUT = "timed-out"
    OUT_OF_TURNS = "out-of-turns"
    """The CLI stopped at a limit of its own on steps or spending. The conversation can be resumed."""
    RATE_LIMITED = "rate-limited"
    NOT_LOGGED_IN = "not-logged-in"
    UNREACHABLE = "unreachable"
    """No connection, or a gateway's error. A 500 is not one: the prompt may have caused it."""
    CANNOT_RESUME = "cannot-resume"
    """Run the turn again with no session."""


REFUSALS = {
    Outcome.RATE_LIMITED: Reason.RATE_LIMITED,
    Outcome.NOT_LOGGED_IN: Reason.NOT_LOGGED_IN,
    Outcome.UNREACHABLE: Reason.MODEL_UNREACHABLE,
}
"""The outcomes that are no fault of the prompt, and are waited out."""


class Usage(Frozen):
    input_tokens: int = 0
    """Cached tokens included."""
    output_tokens: int = 0
    cost: float | None = None
    """US dollars. None when the agent reports no cost."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def plus(self, more: Usage) -> Usage:
        cost = self.cost if more.cost is None else more.cost + (self.cost or 0.0)
        return Usage(self.input_tokens + more.input_tokens, self.output_tokens + more.output_tokens, cost)

    def since(self, earlier: Usage) -> Usage:
        """The growth of a running total. A total that fell was started again from zero."""
        if self.input_tokens < earlier.input_tokens or self.output_tokens < earlier.output_tokens:
            return self
        cost = None if self.cost is None else max(0.0, round(self.cost - (earlier.cost or 0.0), 9))
        return Usage(self.input_tokens - earlier.input_tokens, self.output_tokens - earlier.output_tokens, cost)


NO_USAGE = Usage()


class TurnResult(Frozen):
    outcome: Outcome
    reply: str = ""
    """The agent's last message, or a command's standard output. A turn that failed may have one too."""
    session: str | None = None
    """The conversation to resume next time. None when there is none."""
    usage: Usage = NO_USAGE
    """Of this turn alone."""
    usage_so_far: Usage = NO_USAGE
    """The CLI's running total. Keep it with `session`, and pass both to the next turn."""
    detail: str = ""
    """One line on what went wrong."""
    fix: str = ""
    """What the owner can do, where that is known."""
    retry_after: float | None = None
    """Seconds until a rate limit lifts, when the CLI says."""
    exit_code: int | None = None
    """Negative for a signal. None when the program could not be started or was out of time."""
    denied: tuple[str, ...] = ()
    """Tool calls that the CLI's permission checks turned down."""
    answered: bool = False
    """The model gave at least one answer. Quota was then spent, even if the CLI reports none."""
    remembered: bool = False
    """The conversation holds the prompt, even if the turn failed."""

    @property
    def unstarted(self) -> bool:
        return self.outcome is Outcome.FAILED and self.exit_code is None


class Reading(Frozen):
    """What a CLI's stream of events has said so far."""

    reply: list[str]
    """In pieces, to be appended to in place: copying a streamed reply for each piece would take quadratic time."""
    session: str | None = None
    usage: Usage | None = None
    answered: bool = False
    finished: bool = False
    """The CLI itself said that the turn succeeded. Exit code 0 alone does not show that."""
    error: str = ""
    outcome: Outcome | None = None
    """Set when the CLI names the kind of failure, so that its text need not be searched."""
    resets_at: float | None = None
    denied: tuple[str, ...] = ()
    step: str = ""
    """A line for the log about the latest event."""
