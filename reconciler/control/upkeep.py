"""What a pass writes down beside its actions. None of it starts or stops a unit, and none of it may fail a pass."""

from collections.abc import Sequence
from contextlib import suppress

from reconciler.control.loading import Fleet
from reconciler.control.looking import Look
from reconciler.control.observe import is_worker
from reconciler.core.reasons import FleetError
from reconciler.core.report import Verdict
from reconciler.host import records
from reconciler.host.records import Mark
from reconciler.host.state import StateDir
from reconciler.keeper import tree
lazy from reconciler.control import alerts, journal
lazy from reconciler.keeper.keep import MEND


def note_listeners(state: StateDir, found: Look) -> None:
    """That a run has listened is what later tells `tail-down` from `stalled`."""
    for name, seen in found.observed.units.items():
        if seen.own_listeners and not seen.heard and seen.live:
            with suppress(FleetError):
                records.mark_run(state, name, Mark.HEARD, seen.live)


def mend(state: StateDir, found: Look) -> None:
    """Ask each keeper whose record is damaged to write it again, and stand in for each that was killed."""
    for name, seen in found.observed.units.items():
        if (run := seen.live) and not run.keeper:
            if records.is_unfinished(seen.record):
                records.finish(state, name, run)
            records.trim_log(state, name)
        elif run and seen.damaged:
            tree.send(run.keeper, run.keeper_born, MEND)


def tidy(state: StateDir, found: Look, settled: bool = True) -> None:
    note_listeners(state, found)
    mend(state, found)
    for name, seen in found.observed.units.items():
        unit, run = found.units.get(name), seen.live
        wanted = unit if unit and not unit.absence else None
        with suppress(FleetError):
            if wanted and seen.among is not None:
                records.unmark(state, name, Mark.ORPHANED)
            elif run and not wanted and seen.among is None and not is_worker(name):
                records.mark_run(state, name, Mark.ORPHANED, run, among=found.observed.standing)
        if not settled or (run and seen.damaged):
            continue
        if run and wanted:
            busy, timeout = wanted.supervision.busy, wanted.supervision.stop_timeout
            if (busy, timeout) != (run.busy, run.stop_timeout):
                # Once its declaration is removed, this is the only place left to learn how to drain it.
                with suppress(FleetError):
                    records.mark_run(state, name, Mark.TERMS, run, busy=busy, stop_timeout=timeout)
        elif seen.record and not run and not wanted and not is_worker(name):
            records.retire(state, name, seen.record)


def tell(fleet: Fleet, acted: Sequence[Verdict], standing: Sequence[Verdict]) -> None:
    """Write what was done to the history, and let the owner hear of any change in health."""
    if acted:
        journal.record(fleet.state, fleet.desired, acted)
    if fleet.desired.notify:
        alerts.update(fleet.state, fleet.desired, fleet.secrets, standing)
