"""One whole pass, as `plan`, `status`, `apply` and `down` make it."""

import os
from collections.abc import Callable, Sequence

from reconciler.control import loading, ownership, upkeep
from reconciler.control.loading import Fleet
from reconciler.control.locate import require_owner
from reconciler.control.looking import Look, asked, look
from reconciler.control.observe import in_scope
from reconciler.core.frozen import replace
from reconciler.core.model import DISPATCHER
from reconciler.core.names import workers_of
from reconciler.core.reasons import Action, Diagnostic, FleetError, Reason, Severity, UsageError
from reconciler.core.report import ACTIONS, Goal, Report, Request, Source, Verdict
from reconciler.core.text import suggest
from reconciler.host import records, sources
from reconciler.host.records import Mark, Marks
lazy from reconciler.backends.process import warm_up
lazy from reconciler.control import alerts, gitsource, unapplied, unit_queues, worker_queues
lazy from reconciler.control.acting import act
lazy from reconciler.store import doorbell

WATCHER = "+watch"
"""The doorbell on which `watch` hears that another command has acted."""

Progress = Callable[[int, int], None]


def preview(fleet: Fleet, request: Request) -> Report:
    """What a pass would do, or for `status` how things stand."""
    check_names(fleet, request)
    ownership.check(fleet, request.adopt)
    found = look(fleet, request)
    if request.goal is Goal.STATUS:
        upkeep.note_listeners(fleet.state, found)
    diagnostics = list(found.diagnostics)
    if fleet.reload and request.goal is not Goal.DOWN:
        diagnostics += unapplied.diagnostics(fleet)
    return report(fleet, request, asked(fleet, found), diagnostics)


def converge(
    fleet: Fleet,
    request: Request,
    expect: Callable[[Sequence[Verdict]], None] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Make the pass. `expect` sees the plan before anything is written or done, and may raise to prevent it."""
    require_owner(fleet.state)
    check_names(fleet, request)
    found, released = None, False
    if expect:
        ownership.check(fleet, request.adopt)
        found = look(fleet, request)
        found = replace(found, verdicts=asked(fleet, found))
        expect(found.verdicts)
    if request.goal is Goal.DOWN:
        found = _hold(fleet, request)
    else:
        if fleet.reload:
            warm_up(fleet.state)
        planned, fleet = fleet, ownership.take(fleet, request.adopt)
        found = found if found and fleet is planned else look(fleet, request)
        released = _release(fleet, request)
        loading.store(fleet)
        upkeep.tidy(fleet.state, found)
    verdicts = found.verdicts
    acting = any(verdict.action in ACTIONS for verdict in verdicts)
    if acting or request.wait:
        verdicts = act(fleet, request, found, progress)
    if acting or fleet.reload or released or request.goal is Goal.DOWN:
        ring(fleet)
    result = report(fleet, request, verdicts, found.diagnostics)
    upkeep.tell(fleet, [verdict for verdict in verdicts if verdict.action is not Action.NONE], result.units)
    return replace(result, done=True)


def reset(fleet: Fleet, names: Sequence[str]) -> Report:
    """Forget the units' failures, back-offs and supersessions. It starts nothing."""
    request = Request(Goal.STATUS)
    require_owner(fleet.state)
    ownership.check(fleet)
    chosen = [unit_named(fleet, name) for name in names]
    for name, seen in look(fleet, request, only=chosen).observed.units.items():
        if seen.run:
            records.mark_run(fleet.state, name, Mark.RESET, seen.run, ended=seen.run.exit is not None)
    verdicts = look(fleet, request, only=chosen).verdicts
    ring(fleet)
    desired = fleet.desired
    return Report(desired.name, desired.file, desired.revision, Goal.STATUS, tuple(verdicts))


def unit_named(fleet: Fleet, name: str) -> str:
    """A unit's id. A project's name stands for its lead."""
    known = [unit.id for unit in fleet.desired.units]
    for candidate in (name, f"{name}/lead"):
        if candidate in known:
            return candidate
    if name.strip(".") and os.path.isdir(fleet.state.unit(name)):
        return name
    fix = _for_item(fleet, number) if (number := name.removeprefix("#")).isdecimal() else suggest(name, known)
    raise UsageError(Reason.NOT_FOUND, f"there is no unit {name}", fix)


def with_unit_ids(fleet: Fleet, request: Request) -> Request:
    return replace(request, restart=tuple(unit_named(fleet, name) for name in request.restart))


def _for_item(fleet: Fleet, number: str) -> str:
    """The fix for an item's number that was given in place of a unit."""
    workers = (f"{project}/#{number}" for project in fleet.desired.projects)
    worker = next((name for name in workers if os.path.isdir(fleet.state.unit(name))), None)
    return f"For the item, run `fleet show {number}`." + (f" Its worker is the unit {worker}." if worker else "")


def ring(fleet: Fleet) -> None:
    for stream in (WATCHER, DISPATCHER):
        doorbell.ring(fleet.state, stream)


def report(fleet: Fleet, request: Request, verdicts: Sequence[Verdict], found: Sequence[Diagnostic]) -> Report:
    """Add to the verdicts what the queues, the notifiers and the git source have to say."""
    state, desired = fleet.state, fleet.desired
    down = request.goal is Goal.DOWN
    # A broken file must never stand between the owner and `down`.
    errors = [replace(error, severity=Severity.WARNING) if down else error for error in fleet.errors]
    diagnostics = [*errors, *(() if down else desired.warnings), *found]
    source: Source | None = None
    if not down and desired.units and os.path.exists(state.file("fleet.db")):
        try:
            verdicts, more = _with_queues(fleet, request, verdicts)
            diagnostics += more
        except FleetError as error:
            severity = Severity.ERROR if desired.has_dispatcher else Severity.WARNING
            diagnostics += [replace(each, severity=severity) for each in error.diagnostics]
    if request.goal is Goal.STATUS and desired.notify:
        diagnostics += alerts.diagnostics(state)
    if not sources.same_source(fleet.source, desired.file):
        source, troubles = gitsource.standing(state)
        diagnostics += () if down else troubles
    return Report(
        desired.name,
        desired.file,
        desired.revision,
        request.goal,
        tuple(verdicts),
        tuple(diagnostics),
        bad_file=bool(fleet.errors) and not down,
        source=source,
    )


def _with_queues(fleet: Fleet, request: Request, verdicts: Sequence[Verdict]) -> tuple[list[Verdict], list[Diagnostic]]:
    annotated, diagnostics = unit_queues.annotate(fleet.state, fleet.desired, request, verdicts)
    rows = [*annotated, *worker_queues.rows(fleet.state, fleet.desired, request, annotated)]
    return rows, [*diagnostics, *worker_queues.warnings(fleet.state, request)]


def check_names(fleet: Fleet, request: Request) -> None:
    projects = fleet.desired.projects
    for name in request.projects:
        if name not in projects and not any(unit.startswith(f"{name}/") for unit in records.recorded(fleet.state)):
            raise UsageError(Reason.NOT_FOUND, f"there is no project {name}", suggest(name, list(projects)))
    if request.restart:
        running = [unit.id for unit in fleet.desired.units if not unit.absence and in_scope(unit.id, request)]
        for name in set(request.restart) - set(running):
            raise UsageError(Reason.NOT_FOUND, f"{name} is not a unit that this pass runs", suggest(name, running))


def _held_names(fleet: Fleet, request: Request) -> list[str]:
    desired = fleet.desired
    names = [unit.id for unit in desired.units if not unit.absence]
    workers = map(workers_of, desired.projects) if DISPATCHER in names else ()
    return [name for name in (*names, *workers) if in_scope(name, request)]


def _hold(fleet: Fleet, request: Request) -> Look:
    """The holds come before the look, so a start by `watch` is either seen or prevented."""
    ownership.check(fleet, request.adopt)
    troubles: tuple[Diagnostic, ...] = ()
    if os.path.isdir(fleet.state.path):
        try:
            fleet.state.create()
            records.hold(fleet.state, _held_names(fleet, request))
        except FleetError as error:
            fix = "The units were stopped all the same, but a running `fleet watch` may start them again."
            troubles = (Diagnostic(Severity.WARNING, error.problem.reason, str(error), fix),)
    found = look(fleet, request)
    upkeep.mend(fleet.state, found)
    return replace(found, diagnostics=[*troubles, *found.diagnostics])


def _release(fleet: Fleet, request: Request) -> bool:
    """Whether anything was held."""
    held = [name for name in Marks(fleet.state).units(Mark.HELD) if in_scope(name, request)]
    for name in held:
        records.unmark(fleet.state, name, Mark.HELD)
    return bool(held)
