"""The planner: a verdict for every unit, from what is declared and what was observed. It does nothing itself."""

from collections.abc import Iterable

from reconciler.core import coverage
from reconciler.core.frozen import replace
from reconciler.core.model import Kind, Launch, Mode, OnChange, Unit
from reconciler.core.observed import Activity, Observed, Run, Sighting
from reconciler.core.reasons import FAILING, Action, Problem, Reason, State
from reconciler.core.report import Goal, Request, Verdict

LOOK_AGAIN = 10.0
"""Seconds until a refusal that the host may lift by itself is looked at again."""
_NOTHING = Sighting()


def plan(units: Iterable[Unit], observed: Observed, request: Request) -> list[Verdict]:
    """One verdict for each of `units`, in order, then one for each other unit that runs or cannot be seen."""
    declared = {unit.id: unit for unit in units}
    verdicts = [
        _declared(unit, observed.units.get(unit.id, _NOTHING), observed.now, request) for unit in declared.values()
    ]
    for name in sorted(observed.units.keys() - declared.keys()):
        seen = observed.units[name]
        if seen.unknown:
            verdicts.append(_unknown(name, seen.unknown, observed.now))
        elif run := seen.live:
            verdicts.append(_undeclared(name, seen, run, request))
    verdicts = _guard_against_mass_removal(verdicts, observed, request)
    if request.goal is Goal.STATUS:
        return [_as_status(verdict) for verdict in verdicts]
    return verdicts


def held_back(verdict: Verdict, activity: Activity, detail: str, now: float) -> Verdict:
    """For a stop or restart that needs an idle unit, whose check said otherwise."""
    doing = f"busy {detail}".rstrip() if activity is Activity.BUSY else f"may be busy ({detail or 'cannot tell'})"
    return replace(
        verdict,
        action=Action.WAIT,
        reason=Reason.BUSY,
        activity=activity,
        message=f"{verdict.message}; {doing}, so it was left running".removeprefix("; "),
        fix=f"It can {verdict.action} once idle. Add `--drain 10m` to wait for that, or `--force` to stop it now.",
        if_idle=False,
        again=now + 1,
    )


def refused(verdict: Verdict, problem: Problem, again: float | None = None) -> Verdict:
    return replace(
        verdict,
        action=Action.REFUSE,
        reason=problem.reason,
        message=problem.message,
        fix=problem.fix,
        line=problem.line,
        if_idle=False,
        again=again,
    )


def _as_status(verdict: Verdict) -> Verdict:
    """`status` says how things stand and proposes nothing."""
    return verdict if verdict.action in (Action.NONE, Action.REFUSE) else replace(verdict, action=Action.NONE)


def _declared(unit: Unit, seen: Sighting, now: float, request: Request) -> Verdict:
    run = seen.live
    if seen.unknown:
        return _unknown(unit.id, seen.unknown, now)
    if unit.absence and run:
        if unit.absence.state is State.UNWATCHED:
            return _undeclared(unit.id, seen, run, request)
        running = _running(
            unit.id, unit.absence.state, Reason.DRIFTED, f"{unit.absence.why}; pid {run.pid} still runs", run
        )
        return _stop(replace(running, fix="Run `fleet apply` to stop it."), seen, unit.supervision.busy, request)
    if unit.absence:
        return Verdict(unit.id, unit.absence.state, message=unit.absence.why)
    standing = coverage.of_live(unit, seen, run, now) if run else coverage.of_absent(unit, seen, now)
    if request.goal is Goal.DOWN:
        return _stop(standing, seen, unit.supervision.busy, request, declared=True) if run else _already_down(standing)
    if problem := unit.refusal or seen.obstacle:
        return refused(standing, problem, again=None if unit.refusal else now + LOOK_AGAIN)
    return _live(unit, seen, run, standing, request) if run else _absent(unit, seen, standing, request)


def _absent(unit: Unit, seen: Sighting, standing: Verdict, request: Request) -> Verdict:
    if standing.reason is Reason.NOT_OURS and unit.id in request.restart:
        return refused(standing, Problem(Reason.NOT_OURS, standing.message, "Stop it yourself, then apply."))
    overridden = standing.state in (State.BACKOFF, State.HELD) and not request.unattended
    if request.goal is Goal.CONVERGE and (standing.state is State.UNCOVERED or overridden):
        ending = seen.run and seen.run.exit
        message = f"it {ending}; {describe(unit)}" if ending and not ending.stopped else describe(unit)
        return replace(standing, action=Action.START, reason=None, message=message, fix="")
    return standing


def _live(unit: Unit, seen: Sighting, run: Run, standing: Verdict, request: Request) -> Verdict:
    if not run.pid:
        return _ending(unit, run, standing, request)
    if unit.id in request.restart:
        asked = replace(standing, action=Action.RESTART, reason=None, message="restart requested", fix="")
        return replace(asked, if_idle=_has_check(run, unit.supervision.busy) and not request.force)
    if run.digest == unit.digest or run.mode is Mode.ONCE:
        return standing
    return _changed(unit, seen, run, standing, request)


def _ending(unit: Unit, run: Run, standing: Verdict, request: Request) -> Verdict:
    """Decide for a run that has no process of its own. A keeper clears up by itself, and `watch` lets it."""
    last_failure = run.digest == unit.digest and run.failures + 1 >= unit.supervision.limit
    ended = standing.state is State.UNCOVERED and request.goal is Goal.CONVERGE
    if ended and (run.leftovers or not (request.unattended or last_failure)):
        return replace(standing, action=Action.RESTART, fix="")
    return standing


def _changed(unit: Unit, seen: Sighting, run: Run, standing: Verdict, request: Request) -> Verdict:
    """Decide for a running unit whose declaration has changed. The fields that differ are added later."""
    healthy = standing.state not in FAILING and standing.state is not State.LIMITED
    drifted = replace(standing, reason=Reason.DRIFTED, message="") if healthy else standing
    on_change = unit.supervision.on_change
    if on_change is OnChange.REPORT or (seen.held and request.unattended):
        return replace(drifted, fix=drifted.fix or f"Run `fleet apply --restart {unit.id}` when it suits you.")
    if request.goal is Goal.STATUS:
        return replace(drifted, fix=drifted.fix or "Run `fleet plan` to see what happens next.")
    if not request.settled:
        return unsettled(drifted)
    restart = replace(drifted, action=Action.RESTART, reason=Reason.DRIFTED, message="", fix="")
    if on_change is OnChange.RESTART or (request.force and request.presses(unit.id)):
        return restart
    if _has_check(run, unit.supervision.busy):
        return replace(restart, if_idle=True)
    # Unknown counts as busy: a turn that is cut short cannot be recovered.
    return replace(
        restart,
        action=Action.WAIT,
        reason=Reason.BUSY,
        activity=Activity.UNKNOWN,
        message="it has no `busy` command, so it cannot be known to be idle",
        fix=f"Give it `busy`, set `on_change: restart`, or run `fleet apply --restart {unit.id}`.",
    )


def _undeclared(name: str, seen: Sighting, run: Run, request: Request) -> Verdict:
    if run.kind is Kind.WORKER:
        working = replace(_running(name, State.COVERED, None, f"pid {run.pid} is working", run), activity=Activity.BUSY)
        working = coverage.suspended(working) if seen.suspended else working
        return _stop(working, seen, (), request) if request.goal is Goal.DOWN else working
    if run.kind is Kind.DISPATCHER:
        return _stop(
            _running(name, State.ORPHAN, Reason.ORPHAN, "no unit takes work any more", run),
            seen,
            (),
            request,
            declared=True,
        )
    orphan = _running(name, State.ORPHAN, Reason.ORPHAN, f"pid {run.pid} runs, but is no longer declared", run)
    if request.prune or request.goal is Goal.DOWN:
        return _stop(orphan, seen, (), request)
    return replace(orphan, fix="Run `fleet apply --prune` to stop it.")


def _stop(
    standing: Verdict, seen: Sighting, busy: tuple[str, ...], request: Request, declared: bool = False
) -> Verdict:
    """An explicit stop goes ahead for a service with no check, as nothing could ever say that it is idle.

    Unless the unit is `declared` to run, its check may be in its record alone, and a damaged record may hide one.
    """
    assert seen.run is not None
    if request.goal is Goal.STATUS:
        return standing
    if not request.settled:
        return unsettled(standing)
    checked = _has_check(seen.run, busy) or (not declared and (seen.damaged or _has_check(seen.run, seen.run.busy)))
    forced = request.force and request.presses(standing.unit)
    return replace(standing, action=Action.STOP, fix="", if_idle=checked and not forced)


def _has_check(run: Run, busy: tuple[str, ...]) -> bool:
    return bool(run.pid) and (bool(busy) or run.mode is not Mode.SERVICE)


def unsettled(standing: Verdict) -> Verdict:
    return replace(standing, action=Action.WAIT, message="waiting for the file to settle", fix="")


def _already_down(standing: Verdict) -> Verdict:
    if standing.state in (State.UNCOVERED, State.BACKOFF, State.HELD):
        return Verdict(standing.unit, State.HELD, message="not running")
    return standing


def _running(name: str, state: State, reason: Reason | None, message: str, run: Run) -> Verdict:
    return Verdict(name, state, reason=reason, message=message, pid=run.pid or None, owned=True)


def _unknown(name: str, problem: Problem, now: float) -> Verdict:
    return refused(Verdict(name, State.UNKNOWN), problem, again=now + LOOK_AGAIN)


def _guard_against_mass_removal(verdicts: list[Verdict], observed: Observed, request: Request) -> list[Verdict]:
    """A file that was cut short is often still valid, and looks just like a wish to remove most of the fleet."""
    if request.goal is not Goal.CONVERGE or not request.prune or request.allow_mass_removal:
        return verdicts
    pruned = {
        verdict.unit
        for verdict in verdicts
        if verdict.state is State.ORPHAN and verdict.action is Action.STOP
        if (run := observed.units[verdict.unit].run) and run.kind is not Kind.DISPATCHER
    }
    # What the same edit has started since does not make its removals look smaller.
    among = max((observed.units[name].among or observed.standing for name in pruned), default=0)
    problem = mass_removal(len(pruned), min(among, observed.standing))
    return [refused(verdict, problem) if problem and verdict.unit in pruned else verdict for verdict in verdicts]


def mass_removal(removed: int, total: int) -> Problem | None:
    if removed and (removed >= total or (total >= 4 and 2 * removed > total)):
        message = f"this would remove {removed} of {max(total, removed)} units"
        return Problem(Reason.MASS_REMOVAL, message, "If that is what you mean, add `--allow-mass-removal`.")
    return None


def describe(unit: Unit) -> str:
    """What a start would run, and the line that decided it."""
    if unit.kind is Kind.DISPATCHER:
        return "built in: starts workers and keeps time for items"
    origin = unit.origins.get("model") or unit.origins.get("cli") or unit.origins.get("command")
    return f"{_program(unit.launch)} ({origin})" if origin else _program(unit.launch)


def _program(launch: Launch) -> str:
    if launch.cli:
        return f"{launch.cli} {launch.model or ''}".rstrip()
    program, *rest = tuple(launch.command) or ("",)
    words = rest[1:] if (program, *rest[:1]) == ("/bin/sh", "-c") else [program.rpartition("/")[2], *rest]
    line = " ".join(" ".join(words).split())
    return line if len(line) <= 60 else line[:59] + "…"
