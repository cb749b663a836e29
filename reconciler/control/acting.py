"""The second half of `apply` and `down`: carry the plan out, then look again to say what came of it."""

import time
from collections.abc import Callable, Collection

from reconciler.control import upkeep
from reconciler.control.executor import Executor, Outcome
from reconciler.control.loading import Fleet
from reconciler.control.looking import Look, last_output, look
from reconciler.core import planner
from reconciler.core.frozen import replace
from reconciler.core.model import Unit
from reconciler.core.observed import Sighting
from reconciler.core.reasons import Action, Problem, Reason, State
from reconciler.core.report import ACTIONS, Goal, Request, Verdict
from reconciler.core.text import span
from reconciler.host.limits import raise_open_files

TO_FAIL = 0.3
"""The one shared moment that new units get in which to fail."""


def act(fleet: Fleet, request: Request, found: Look, progress: Callable[[int, int], None] | None) -> list[Verdict]:
    raise_open_files()
    tell = progress or (lambda done, total: None)
    executor = Executor()
    for verdict in found.verdicts:
        drain = request.drain if request.presses(verdict.unit) else 0.0
        executor.submit(fleet, [verdict], found.units, found.observed.units, drain)
    total = len(executor.active)
    outcomes: dict[str, Outcome] = {}
    last_start = float("-inf")
    while True:
        for outcome in executor.step():
            outcomes[outcome.verdict.unit] = outcome
            last_start = time.monotonic() if outcome.run else last_start
        if not executor.active:
            break
        tell(len(outcomes), total)
        time.sleep(executor.pause)
    time.sleep(max(last_start + TO_FAIL - time.monotonic(), 0))
    results = {verdict.unit: verdict for verdict in found.verdicts}
    results |= {name: stopped(outcome.verdict, found.units.get(name), request) for name, outcome in outcomes.items()}
    fresh = {
        name
        for name, outcome in outcomes.items()
        if outcome.verdict.action in (Action.START, Action.RESTART, Action.NONE)
    }
    awaited = {
        name for name, verdict in results.items() if verdict.state is State.STARTING and verdict.action is Action.NONE
    }
    pending = fresh | (awaited if request.wait else set())
    deadline = time.monotonic() + request.wait
    while pending:
        results |= _results(fleet, request, pending, outcomes)
        pending = {name for name in pending if results[name].state is State.STARTING and not results[name].failing}
        if time.monotonic() >= deadline:
            break
        tell(len(results) - len(pending), len(results))
        time.sleep(0.05 if pending else 0)
    if request.wait:
        late = Problem(Reason.STALLED, f"not listening after {span(request.wait)}", "Read its log, or wait longer.")
        results |= {name: planner.refused(results[name], late) for name in pending}
    return list(results.values())


def stopped(verdict: Verdict, unit: Unit | None, request: Request) -> Verdict:
    """How a unit stands once its stop is done. Any other verdict stands."""
    if verdict.action is Action.WAIT and request.goal is Goal.DOWN and unit:
        return replace(verdict, fix=f"{verdict.fix} If it ends, it stays down until the next apply.")
    if verdict.action is not Action.STOP:
        return verdict
    if unit and unit.absence:
        state, why = unit.absence.state, f": {unit.absence.why}" if unit.absence.state is not State.UNWATCHED else ""
    else:
        state, why = (State.HELD, "") if unit and request.goal is Goal.DOWN else (State.STOPPED, "")
    why = ": no longer declared" if verdict.state is State.ORPHAN else why
    message = f"stopped pid {verdict.pid}{why}" if verdict.pid else f"stopped{why}"
    return Verdict(verdict.unit, state, Action.STOP, verdict.reason if why else None, message)


def _results(
    fleet: Fleet, request: Request, names: Collection[str], outcomes: dict[str, Outcome]
) -> dict[str, Verdict]:
    after = look(fleet, Request(Goal.STATUS, request.projects), only=names)
    upkeep.note_listeners(fleet.state, after)
    upkeep.mend(fleet.state, after)
    return {
        now.unit: _result(fleet, outcomes.get(now.unit), now, after.observed.units[now.unit]) for now in after.verdicts
    }


def _result(fleet: Fleet, outcome: Outcome | None, now: Verdict, seen: Sighting) -> Verdict:
    if outcome is None or outcome.verdict.action not in ACTIONS or now.action is Action.REFUSE:
        return now
    planned, run = outcome.verdict, seen.run
    if now.state is State.SUPERSEDED or run is None:
        return now
    ending = run.exit if run.id == outcome.run else run.earlier[-1] if outcome.run and run.earlier else None
    if (ending and not ending.stopped and now.reason is not Reason.NOT_OURS) or (
        seen.live and run.born and not run.pid
    ):
        message = f"it {ending or 'ended'} at once{last_output(fleet, now.unit, seen)}"
        return planner.refused(now, Problem(Reason.START_FAILED, message, f"See `fleet logs {now.unit}`."))
    if now.failing:
        return now
    return started(planned, now)


def started(planned: Verdict, now: Verdict) -> Verdict:
    """Why a unit was started, with how it stands now."""
    message = f"{planned.message}; {now.message}".removeprefix("; ")
    return replace(
        now, action=planned.action, reason=now.reason or planned.reason, message=message, changes=planned.changes
    )
