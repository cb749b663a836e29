"""The first half of a pass: observe, then plan. It changes nothing."""

import time
from collections.abc import Collection, Mapping, Sequence

from reconciler.control.loading import Fleet
from reconciler.control.observe import in_scope, observe
from reconciler.core import planner
from reconciler.core.frozen import Frozen, replace
from reconciler.core.masking import masked
from reconciler.core.model import Unit
from reconciler.core.observed import Activity, Observed, Sighting
from reconciler.core.reasons import Action, Diagnostic, Reason, Severity, State
from reconciler.core.report import Request, Verdict
from reconciler.host import keys, records
lazy from reconciler.control.changes import changes, summary
lazy from reconciler.control.gates import Gate
lazy from reconciler.host import logs

_OUTPUT_LINES = 5
_OUTPUT_WIDTH = 300


class Look(Frozen):
    units: Mapping[str, Unit]
    observed: Observed
    verdicts: Sequence[Verdict]
    diagnostics: Sequence[Diagnostic] = ()


def look(
    fleet: Fleet, request: Request, only: Collection[str] | None = None, units: Sequence[Unit] | None = None
) -> Look:
    """Over the whole fleet, or `only` some names. `units` stands in for the declared ones, as for workers."""
    declared = {
        unit.id: unit
        for unit in (fleet.desired.units if units is None else units)
        if (only is None or unit.id in only) and in_scope(unit.id, request)
    }
    observed, diagnostics = observe(fleet, declared, request, only)
    verdicts = planner.plan(declared.values(), observed, request)
    for position, verdict in enumerate(verdicts):
        seen, unit = observed.units.get(verdict.unit), declared.get(verdict.unit)
        if seen and unit and seen.live and seen.live.digest != unit.digest and not unit.absence:
            verdicts[position] = _with_changes(verdict, unit, seen)
        elif seen and verdict.state in (State.CRASH_LOOP, State.BACKOFF) and verdict.action is Action.NONE:
            verdicts[position] = replace(verdict, message=verdict.message + last_output(fleet, verdict.unit, seen))
    diagnostics += [_damage(name, seen) for name, seen in observed.units.items() if seen.damaged]
    return Look(declared, observed, verdicts, diagnostics)


def asked(fleet: Fleet, found: Look) -> list[Verdict]:
    """The verdicts, once each unit that must be idle has been asked. All are asked at once."""
    verdicts = list(found.verdicts)
    if not any(verdict.if_idle for verdict in verdicts):
        return verdicts
    gates = {
        position: Gate(fleet, verdict.unit, found.units.get(verdict.unit), found.observed.units[verdict.unit])
        for position, verdict in enumerate(verdicts)
        if verdict.if_idle
    }
    while gates:
        for position, gate in list(gates.items()):
            if answer := gate.poll():
                gates.pop(position).close()
                if answer[0] is Activity.IDLE:
                    verdicts[position] = replace(verdicts[position], activity=Activity.IDLE)
                else:
                    verdicts[position] = planner.held_back(verdicts[position], *answer, time.monotonic())
        time.sleep(0.003 if gates else 0)
    return verdicts


def last_output(fleet: Fleet, name: str, seen: Sighting) -> str:
    """The end of a run's output, on lines of its own. A unit may print its secrets; a report must not."""
    secrets, key = records.traces(seen.record), keys.stored(fleet.state)
    if secrets is None or not seen.run or (secrets and not key):
        return ""  # With no way to tell a secret in it, the output stays in the log.
    lines = [line for line in logs.last_lines(fleet.state.log(name), 200, seen.run.log_start) if line.strip()]
    return "".join(f"\n| {masked(line, secrets, key or b'', _OUTPUT_WIDTH)}" for line in lines[-_OUTPUT_LINES:])


def _with_changes(verdict: Verdict, unit: Unit, seen: Sighting) -> Verdict:
    found = changes(seen.launch, unit) if seen.launch else ()
    if verdict.action is Action.REFUSE:
        return replace(verdict, changes=found)
    return replace(verdict, changes=found, message=f"{summary(found)}; {verdict.message}".removesuffix("; "))


def _damage(name: str, seen: Sighting) -> Diagnostic:
    known = "its keeper was found in the process table" if seen.live else "no keeper of it runs"
    message = f"the run record of {name} is missing or damaged; {known}"
    return Diagnostic(
        Severity.WARNING, Reason.RECORD_DAMAGED, message, "`fleet apply` sets it aside and writes it anew."
    )
