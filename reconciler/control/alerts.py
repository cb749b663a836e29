"""One message when a unit turns unhealthy and one when it recovers, however many passes see it.

A pass only notes each change in `alerts.json`. The announcer, a short-lived process, decides when to speak: a
recovery has to last before it is believed, and units that fail together share a message. Both take time, which a
pass does not have.
"""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress

from reconciler.core.frozen import Frozen, replace
from reconciler.core.model import Desired, Notifier, Secrets
from reconciler.core.names import digest
from reconciler.core.reasons import FAILING, Diagnostic, FleetError, Reason, State
from reconciler.core.report import Verdict
from reconciler.core.text import one_line
from reconciler.host.locks import locked
from reconciler.host.state import StateDir, read_json, write_json
lazy from reconciler.host import errands
lazy from reconciler.work import notifiers
lazy from reconciler.work.notifiers import environment, troubles

VERSION = 1
SHORTEST_CALM = 2.0
LONGEST_CALM = 600.0
PATIENCE = 1.0
"""The announcer holds the ledger only to queue a message. After `apply`, no later pass may note what is missed."""
_UNPROVEN = FAILING | {State.STARTING}


class Case(Frozen):
    """A unit that is unhealthy, or was within the last `LONGEST_CALM` seconds."""

    state: str
    reason: str | None
    message: str
    fix: str
    told: bool = False
    """The last that the owner heard of it was that it is unhealthy."""
    owed: bool = True
    """It turned unhealthy, and the owner has yet to hear."""
    well_since: float | None = None
    well_state: str = ""
    pid: int | None = None
    calm: float = SHORTEST_CALM
    """How long a recovery must last. It grows past every recovery that did not, which silences a flapping unit."""

    @property
    def untold(self) -> bool:
        return self.owed or (self.told and self.well_since is not None)

    def relapsed(self, now: float) -> Case:
        lasted = 0.0 if self.well_since is None else now - self.well_since
        calm = min(max(self.calm, SHORTEST_CALM + 2 * lasted), LONGEST_CALM)
        return replace(self, owed=not self.told, well_since=None, well_state="", pid=None, calm=calm)


class Ledger(Frozen):
    notify: tuple[Notifier, ...] = ()
    revision: str = ""
    cases: Mapping[str, Case] = {}

    @property
    def audience(self) -> str:
        """An announcer holds the credentials of one set of notifiers, so a new set gets a new announcer."""
        return digest(ascii(self.notify).encode())

    @property
    def untold(self) -> bool:
        return any(case.untold for case in self.cases.values())


def update(state: StateDir, desired: Desired, secrets: Callable[[], Secrets], verdicts: Iterable[Verdict]) -> None:
    """Note what a pass saw of some or all units. Whatever goes wrong here, the next pass sees it again."""
    if not desired.notify:
        return
    with suppress(OSError, FleetError):
        notifiers.resume(state, desired, secrets)
        with holding(state, timeout=PATIENCE):
            before = read(state)
            ledger = Ledger(desired.notify, desired.revision, noted(before.cases, desired, verdicts, time.time()))
            if ledger != before:
                write(state, ledger)
        if ledger.untold:
            _start_announcer(state, ledger, secrets())


def diagnostics(state: StateDir) -> tuple[Diagnostic, ...]:
    if not os.path.exists(state.file("notify")):
        return ()
    return troubles(state)


def noted(cases: Mapping[str, Case], desired: Desired, verdicts: Iterable[Verdict], now: float) -> dict[str, Case]:
    after = {unit: case for unit, case in cases.items() if not _forgotten(case, now)}
    for verdict in verdicts:
        case = after.get(verdict.unit)
        if verdict.failing and verdict.state is not State.HELD:
            after[verdict.unit] = _unhealthy(case, verdict, now)
        elif case and verdict.state not in _UNPROVEN and (case.well_since is None or case.pid != verdict.pid):
            after[verdict.unit] = replace(case, well_since=now, well_state=verdict.state, pid=verdict.pid)
    # Workers are not declared: their failures reach the owner as needs. Nor are the units of a refused removal.
    declared = {unit.id for unit in desired.units} if after else set()
    return {unit: case for unit, case in after.items() if unit in declared or case.reason == Reason.MASS_REMOVAL}


def _unhealthy(case: Case | None, verdict: Verdict, now: float) -> Case:
    if case and case.well_since is None:
        return case
    fresh = Case(verdict.state, verdict.reason, one_line(verdict.message, 500), verdict.fix)
    if case is None:
        return fresh
    return replace(case.relapsed(now), state=fresh.state, reason=fresh.reason, message=fresh.message, fix=fresh.fix)


def _forgotten(case: Case, now: float) -> bool:
    return not case.untold and case.well_since is not None and now - case.well_since > LONGEST_CALM


def holding(state: StateDir, timeout: float | None = None) -> AbstractContextManager[None]:
    return locked(state.file("locks/alerts"), timeout)


def read(state: StateDir) -> Ledger:
    return read_json(state.file("alerts.json"), VERSION, Ledger) or Ledger()


def write(state: StateDir, ledger: Ledger) -> None:
    write_json(state.file("alerts.json"), VERSION, ledger)


def announcer_lock(state: StateDir, audience: str) -> str:
    return state.file(f"locks/announcer-{audience}")


def _start_announcer(state: StateDir, ledger: Ledger, secrets: Secrets) -> None:
    urls = {each.url: secrets[each.url] for each in ledger.notify if each.url and each.url in secrets}
    lock = announcer_lock(state, ledger.audience)
    errands.start(lock, "reconciler.control.announcer", [state.path, ledger.audience], environment(urls))
