"""From the JSON lines that a CLI prints to the result of its turn.

The lines come from another program, of any version. One that is not understood is skipped, so the worst that it
can do is to leave a turn unfinished, which is a failure.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress

from reconciler.agents.agent import Agent
from reconciler.agents.rate_limits import retry_after
from reconciler.agents.results import NO_USAGE, Outcome, Reading, TurnResult, Usage
from reconciler.core.frozen import replace

MAX_LINE = 2**24
# A session id goes back into an argv, where it must not pass for an option.
_SESSION = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


class Stream:
    def __init__(self, agent: Agent, resumed: str | None, earlier: Usage, log: Callable[[str], None]) -> None:
        self._agent, self._resumed, self._earlier, self._log = agent, resumed, earlier, log
        self._reading = Reading(reply=[])
        self._partial = bytearray()

    def add(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._absorb(self._partial + end)
            self._partial.clear()
        if len(self._partial) < MAX_LINE:
            self._partial += rest

    def _absorb(self, line: bytearray) -> None:
        with suppress(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            self._reading = self._agent.absorb(replace(self._reading, step=""), json.loads(line))
            if self._reading.step:
                self._log(self._reading.step)

    def result(self, code: int | None, errors: str) -> TurnResult:
        self.add(b"\n")
        reading = self._reading
        session = reading.session if _SESSION.fullmatch(reading.session or "") else self._resumed
        earlier = self._earlier if session == self._resumed else NO_USAGE
        total = reading.usage if reading.usage and reading.usage.tokens else None
        usage = NO_USAGE if total is None else total.since(earlier) if self._agent.cumulative else total
        result = TurnResult(
            Outcome.OK,
            "".join(reading.reply).strip(),
            session,
            usage,
            total or earlier,
            denied=reading.denied,
            answered=reading.answered,
            remembered=reading.answered or (self._agent.keeps_refused_prompts and reading.session is not None),
        )
        if code == 0 and reading.finished:
            return result
        # Only the CLI's own complaints are searched. A reply may well talk about rate limits.
        lines = [reading.error] if reading.error else errors.strip().splitlines()[::-1]
        outcome, detail = self._agent.classify(lines)
        if outcome is Outcome.FAILED:
            outcome = self._agent.exit_codes.get(code or 0, outcome)
        outcome = reading.outcome or outcome
        if outcome is Outcome.CANNOT_RESUME and self._resumed:
            return TurnResult(outcome, usage=usage, detail=detail)
        return replace(
            result,
            outcome=Outcome.FAILED if outcome is Outcome.CANNOT_RESUME else outcome,
            detail=detail or "it ended without a result",
            fix=self._agent.fix(outcome),
            retry_after=retry_after(detail, reading.resets_at) if outcome is Outcome.RATE_LIMITED else None,
        )
