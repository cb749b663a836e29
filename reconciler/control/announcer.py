"""Turns the changes of health that passes have noted into as few messages as will tell them."""

import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import psutil

from reconciler.control import alerts
from reconciler.control.alerts import Case
from reconciler.core.frozen import replace
from reconciler.core.model import Desired
from reconciler.core.text import some
from reconciler.host import errands
from reconciler.host.environment import carried_secrets
from reconciler.host.state import StateDir
from reconciler.work import notifiers

SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 60.0
NAMED = 5
Event = dict[str, Any]


def due(cases: Mapping[str, Case], now: float, alive: Callable[[int], bool]) -> tuple[list[Event], dict[str, Case]]:
    """The messages to send now, and the cases once they have been sent."""
    after = dict(cases)
    unhealthy, recovered = [], []
    for unit, case in cases.items():
        if case.owed:
            after[unit] = replace(case, owed=False, told=True)
            unhealthy.append(_about(unit, case.state, case.reason, case.message, case.fix))
        elif not case.told or case.well_since is None:
            continue
        elif case.pid is not None and not alive(case.pid):
            # With no watcher, no pass would tell us that the recovery did not last.
            after[unit] = case.relapsed(now)
        elif not 0 <= now - case.well_since < case.calm:
            after[unit] = replace(case, told=False)
            recovered.append(_about(unit, case.well_state, None, f"it is {case.well_state}", ""))
    kinds = (("unhealthy", unhealthy), ("recovered", recovered))
    return [_event(kind, units) for kind, units in kinds if units], after


def _about(unit: str, state: str, reason: str | None, message: str, fix: str) -> Event:
    return {"unit": unit, "state": state, "reason": reason, "message": message, "fix": fix or None}


def _event(kind: str, units: list[Event]) -> Event:
    """One unit's fields also stand at the top, for notifiers that read no further."""
    first = units[0]
    if len(units) == 1:
        what = "has recovered" if kind == "recovered" else f"is unhealthy ({first['reason'] or first['state']})"
        return {"event": kind, **first, "message": f"{first['unit']} {what}: {first['message']}", "units": units}
    names = some((about["unit"] for about in units), NAMED)
    causes = ", ".join(sorted({about["reason"] or about["state"] for about in units}))
    what = "have recovered" if kind == "recovered" else f"are unhealthy ({causes})"
    fix = "Run `fleet status`." if kind == "unhealthy" else None
    shared = dict.fromkeys(first) | {"message": f"{len(units)} units {what}: {names}", "fix": fix}
    return {"event": kind, **shared, "units": units}


def _announce(state: StateDir, audience: str) -> None:
    secrets = carried_secrets()
    pause = SHORTEST_PAUSE
    while True:
        time.sleep(pause)
        with alerts.holding(state):
            ledger = alerts.read(state)
            if ledger.audience != audience or not ledger.untold:
                return
            events, cases = due(ledger.cases, time.time(), psutil.pid_exists)
            # Queued first: a crash in between repeats a message, and loses none.
            for event in events:
                told = Desired(state.name, "", notify=ledger.notify)
                notifiers.send(state, told, secrets, event | {"revision": ledger.revision})
            if cases != ledger.cases:
                alerts.write(state, replace(ledger, cases=cases))
        # While news keeps coming, each message gathers it for longer than the last.
        pause = min(pause * 4, LONGEST_PAUSE) if events else SHORTEST_PAUSE


def main(path: str, audience: str) -> None:
    state = StateDir(path)

    def waiting() -> bool:
        ledger = alerts.read(state)
        return ledger.audience == audience and ledger.untold

    errands.serve(alerts.announcer_lock(state, audience), waiting, lambda: _announce(state, audience))


if __name__ == "__main__":
    main(*sys.argv[1:])
