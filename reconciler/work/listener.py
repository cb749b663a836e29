"""The program of a `wake` unit: it sleeps on the doorbell, and runs one turn of the agent for each batch of events.

Whatever keeps a turn from being had (the budget, a rate limit, a login, the database) is announced and waited out.
Exiting would lose a finished reply, and would read as a crash.
"""

import gc
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from reconciler import agents
from reconciler.agents.results import REFUSALS, Outcome, TurnResult
from reconciler.core.codec import loads
from reconciler.core.failures import SUPERSEDED_EXIT
from reconciler.core.frozen import replace
from reconciler.core.model import Desired, Launch, Unit
from reconciler.core.observed import Presence
from reconciler.core.reasons import FleetError, Problem, Reason, State
from reconciler.core.text import one_line, span
from reconciler.host import applied, fences, release, turns
from reconciler.host.state import StateDir
from reconciler.store import database, outbox
from reconciler.store.doorbell import Bell, ring
from reconciler.work import budget, intake, stray_turns
from reconciler.work.budget import Spent
from reconciler.work.caller import Caller
from reconciler.work.intake import Batch
from reconciler.work.wake_turn import Turn, could_not_be_had

RECHECK = 2.0
"""Seconds between looks at a spent budget or a database that cannot be used."""
LONGEST_PAUSE = 300.0
_STORE_TROUBLE = (Reason.STORE_UNAVAILABLE, Reason.STATE_UNWRITABLE, Reason.NEWER_FORMAT, Reason.BUSY)


class Pause(NamedTuple):
    until: float
    until_by_wall: float
    state: State
    problem: Problem

    @property
    def left(self) -> float:
        """The monotonic clock stands still while a laptop sleeps, and the other one can be set back."""
        return min(self.until - time.monotonic(), self.until_by_wall - time.time())


class Listener:
    def __init__(
        self,
        state: StateDir,
        unit: str,
        launch: Launch,
        turn: Callable[[Caller, Unit, Launch, Batch], Turn] = Turn,
        hold_off: Callable[[], float | None] = lambda: None,
    ) -> None:
        """`hold_off` gives the seconds to wait when the agent cannot take a turn just now."""
        self._new_turn, self._hold_off = turn, hold_off
        self._state, self._id, self._launch = state, unit, launch
        self._declared: tuple[tuple[int, int], Desired, Unit] | None = None
        self._announced: Presence | None = None
        self._pause: Pause | None = None
        self._refusals = 0
        self._retry_at: dict[int, float] = {}

    def run(self, follow_upgrade: Callable[[], None] = release.follow) -> int:
        with self._once_possible(Bell) as bell:
            self._claim = self._once_possible(fences.Claim)
            ring(self._state, self._id)
            while not self._claim.superseded:
                follow_upgrade()
                try:
                    timeout = self._step()
                except FleetError as error:
                    self._announce(State.BLOCKED, error.problem)
                    timeout = RECHECK
                if timeout != 0:
                    bell.wait(timeout if self._announced else RECHECK)
        _log("a newer claim has taken this stream")
        return SUPERSEDED_EXIT

    def _once_possible[T](self, make: Callable[[StateDir, str], T]) -> T:
        while True:
            try:
                return make(self._state, self._id)
            except FleetError as error:
                self._announce(State.BLOCKED, error.problem, listening=False)
                time.sleep(RECHECK)

    def _step(self) -> float | None:
        """Run at most one turn. Returns how long to sleep: None is until the bell rings."""
        now = time.monotonic()
        caller, unit = self._declaration()
        self._retry_at = {number: at for number, at in self._retry_at.items() if at > now}
        with database.reading(self._state) as db:
            ready = intake.waiting(db, self._id, self._retry_at)
            told = self._announced.problem if self._announced else None
            spent = budget.spent(db, caller.desired.limits) if ready and told else None
        if not ready:
            self._announce()
            return min(self._retry_at.values()) - now if self._retry_at else None
        if self._pause and (left := self._pause.left) > 0:
            self._announce(self._pause.state, self._pause.problem)
            return min(left, 60)
        if spent and spent.problem == told:
            return RECHECK
        if wait := self._hold_off():
            self._announce()
            return wait
        with turns.turn(self._state, self._id):
            # A drain may have kept us waiting for long.
            if self._claim.superseded or release.is_replaced():
                return 0
            stray_turns.end(self._state, self._id)
            caller, unit = self._declaration()
            taken = intake.take(caller, intake.batch_size(unit), self._retry_at)
            if isinstance(taken, Spent):
                self._announce(State.LIMITED, taken.problem)
                return RECHECK
            if taken:
                self._announce(detail=f"on {taken.label}")
                self._turn(caller, unit, self._new_turn(caller, unit, self._launch, taken))
        return 0

    def _turn(self, caller: Caller, unit: Unit, turn: Turn) -> None:
        began = time.monotonic()
        _log(f"turn on {turn.batch.label}")
        try:
            result = turn.run()
        except FleetError:
            with suppress(FleetError):
                intake.give_back(caller, turn.batch)
            raise
        if result is None:
            intake.give_back(caller, turn.batch)
            return
        _log(f"turn {result.outcome} after {span(time.monotonic() - began)}. {result.detail}")
        self._store(turn, result)
        backoff = unit.supervision.backoff
        if could_not_be_had(result):
            self._refusals += 1
            self._begin_pause(result, result.retry_after or _doubled(max(backoff, 0.1), self._refusals))
            return
        self._refusals = 0
        # The first retry is immediate, and after the last attempt the item is held instead.
        earlier = intake.failures(turn.batch)
        if result.outcome is not Outcome.OK and 0 < earlier < caller.desired.limits.attempts - 1:
            self._retry_at[turn.batch.parts[0].item.id] = time.monotonic() + _doubled(backoff, earlier)

    def _store(self, turn: Turn, result: TurnResult) -> None:
        """The turn has been paid for, so its result is kept until the database takes it."""
        while True:
            try:
                with database.writing(self._state, patience=2 * RECHECK) as db:
                    if turn.is_in(db):
                        if not self._claim.superseded:
                            turn.settle(result)
                            return
                        turn.charge(result)
                _log(f"this reply was not posted:\n{result.reply}")
                return
            except FleetError as error:
                if result.outcome is Outcome.OK and error.problem.reason not in _STORE_TROUBLE:
                    result = replace(result, outcome=Outcome.FAILED, detail=f"could not be handed on: {error}")
                    continue
                self._announce(State.BLOCKED, error.problem)
                time.sleep(RECHECK)

    def _begin_pause(self, result: TurnResult, seconds: float) -> None:
        seconds = min(max(seconds, 0.1), budget.DAY)
        until = time.time() + seconds
        when = time.strftime("%a %H:%M:%S", time.localtime(until))
        again = f"It tries again {when}, or after `fleet apply --restart {self._id}`."
        reason = REFUSALS.get(result.outcome, Reason.START_FAILED)
        state = State.LIMITED if reason is Reason.RATE_LIMITED else State.BLOCKED
        problem = Problem(reason, result.detail or reason, f"{result.fix} {again}".strip())
        self._pause = Pause(time.monotonic() + seconds, until, state, problem)
        if state is State.BLOCKED:
            with database.writing(self._state) as db:
                message = f"{self._id} is blocked: {problem.message}"
                outbox.tell(db, reason, message, f"{reason}:{self._id}", unit=self._id, reason=reason, fix=result.fix)

    def _declaration(self) -> tuple[Caller, Unit]:
        """Limits take effect with no restart. While the applied file cannot be read, the last one holds."""
        try:
            found = os.stat(applied.path(self._state))
            version = (found.st_ino, found.st_mtime_ns)
        except OSError:
            version = (0, 0)
        if self._declared is None or self._declared[0] != version:
            earlier = self._declared
            desired = (applied.read(self._state) or earlier[1]) if earlier else applied.require(self._state)
            undeclared = earlier[2] if earlier else Unit(self._id, launch=self._launch)
            unit = desired.unit(self._id) or undeclared
            # A changed brief waits for the restart. Other projects' units and briefs would only take up memory.
            texts = earlier[1].texts if earlier else self._own_brief(desired, unit)
            desired = replace(desired, texts=texts, units=tuple(u for u in desired.units if u.project == unit.project))
            self._declared = version, desired, replace(unit, launch=self._launch)
        return Caller(self._state, self._id, self._declared[1]), self._declared[2]

    def _own_brief(self, desired: Desired, unit: Unit) -> dict[str, str]:
        """A drifted unit that starts afresh after an upgrade no longer finds its old brief, and takes the new one."""
        if not (digest := self._launch.brief):
            return {}
        return {digest: desired.texts.get(digest) or desired.texts.get(unit.launch.brief or "", "")}

    def _announce(
        self, state: State | None = None, problem: Problem | None = None, detail: str = "", listening: bool = True
    ) -> None:
        presence = Presence(listening=listening, heard=listening, detail=detail, state=state, problem=problem)
        if problem and presence != self._announced:
            _log(one_line(f"{problem.reason}: {problem.message}. {problem.fix}", 1000))
        self._announced = None
        with suppress(FleetError):
            turns.announce(self._state, self._id, presence)
            self._announced = presence


def _doubled(first: float, count: int) -> float:
    return min(first * 2.0 ** min(count - 1, 30), LONGEST_PAUSE)


def _log(line: str) -> None:
    with suppress(OSError):
        os.write(2, f"{time.strftime('%Y-%m-%d %H:%M:%S')} fleet: {line}\n".encode(errors="replace"))


def main(state: str, unit: str, launch_json: str) -> int:
    launch = loads(Launch, launch_json)
    if launch.cli:
        # Imported now, so that the first event does not wait for them.
        agents.get(launch.cli)
        import_module("reconciler.agents.stream")
    gc.freeze()
    return Listener(StateDir(state), unit, launch).run()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
