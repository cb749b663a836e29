"""`plan --against`: what going from one declaration to another would do, with no machine to look at.

The earlier declaration stands in for the machine: each unit that it can start is taken to be running.
"""

from typing import Any

from reconciler.control import versions
from reconciler.control.changes import changes, summary
from reconciler.control.review import Review, differences
from reconciler.control.review_settings import Setting, changed_settings
from reconciler.core import planner, widening
from reconciler.core.frozen import asdict, replace
from reconciler.core.model import DISPATCHER, Kind, Mode, OnChange, Permissions, Unit
from reconciler.core.reasons import Action, Reason, State, UsageError
from reconciler.core.report import Change, Report, Request, Verdict
from reconciler.core.text import suggest


class Comparison(Report):
    against: str = ""
    settings: tuple[Setting, ...] = ()

    @property
    def pending(self) -> bool:
        return super().pending or bool(self.settings) or any(verdict.changes for verdict in self.units)

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"against": self.against, "settings": [each.as_json() for each in self.settings]}


def compare(file: str, against: str, request: Request, portable: bool = False) -> Comparison:
    new = versions.proposed(file, portable)
    old, caveats = versions.earlier(file, against)
    known = [*old.desired.projects, *new.desired.projects]
    for name in set(request.projects).difference(known):
        raise UsageError(Reason.NOT_FOUND, f"there is no project {name}", suggest(name, known))
    review = Review(old, new, request.projects)
    units, settings = _verdicts(review, request), changed_settings(review)
    return Comparison(
        new.desired.name,
        file,
        new.desired.revision,
        units=tuple(units),
        diagnostics=(*caveats, *new.desired.warnings, *review.diagnostics()),
        against=against,
        settings=settings,
    )


def _verdicts(review: Review, request: Request) -> list[Verdict]:
    before, after = (
        {unit.id: unit for unit in side.desired.units if review.covers(unit.project)}
        for side in (review.old, review.new)
    )
    verdicts = [_declared(review, before.get(name), unit) for name, unit in after.items()]
    verdicts += [_removed(unit) for name, unit in before.items() if name not in after]
    pruned = {verdict.unit for verdict in verdicts if verdict.state is State.ORPHAN} - {DISPATCHER}
    total = sum(not unit.absence and unit.id != DISPATCHER for unit in review.old.desired.units)
    problem = None if request.allow_mass_removal else planner.mass_removal(len(pruned), total)
    if problem and request.prune:
        return [planner.refused(verdict, problem) if verdict.unit in pruned else verdict for verdict in verdicts]
    if problem:
        review.tell(problem)
    return verdicts


def _declared(review: Review, old: Unit | None, new: Unit) -> Verdict:
    if new.absence:
        return _absent(old, new, new.absence.state, new.absence.why)
    if new.kind is not Kind.DISPATCHER:
        for setting, what in widening.of_unit(old if old and not old.absence else _plainest(new), new):
            review.point_out(new.id, what, new.origins[setting].line if setting in new.origins else new.line)
    running = old if old and not old.absence and not old.refusal else None
    verdict = Verdict(new.id, State.COVERED if running else State.UNCOVERED)
    if new.refusal:
        return planner.refused(verdict, new.refusal)
    if running is None:
        shown = replace(new, launch=replace(new.launch, command=tuple(review.shown(new.launch.command))))
        return replace(verdict, action=Action.START, message=planner.describe(shown), line=new.line or None)
    if new.kind is Kind.DISPATCHER and running.digest != new.digest:
        return replace(verdict, action=Action.RESTART, message="its variables change; workers are not disturbed")
    return _changed(review, verdict, running, new)


def _absent(old: Unit | None, new: Unit, state: State, why: str) -> Verdict:
    verdict = Verdict(new.id, state, message=why)
    if old and not old.absence:
        return _removed(old) if state is State.UNWATCHED else replace(verdict, action=Action.STOP, line=new.line)
    was = old.absence.state if old and old.absence else None
    if was is state or (was is None and state is State.UNWATCHED):
        return verdict
    return replace(verdict, changes=(Change("state", was, state),), line=new.line or None)


def _removed(old: Unit) -> Verdict:
    if old.absence:
        gone = Change("state", old.absence.state, None)
        return Verdict(old.id, State.STOPPED, message="no longer declared, and was not running", changes=(gone,))
    if old.kind is Kind.DISPATCHER:
        return Verdict(old.id, State.ORPHAN, Action.STOP, Reason.ORPHAN, "no unit takes work any more")
    message = "no longer declared; stops once idle, under `--prune`"
    return Verdict(old.id, State.ORPHAN, Action.STOP, Reason.ORPHAN, message)


def _changed(review: Review, verdict: Verdict, old: Unit, new: Unit) -> Verdict:
    moved = differences({"host": review.old.host(old)}, {"host": review.new.host(new)})
    restarting = (*moved, *(changes(old.launch, new) if old.digest != new.digest else ()))
    live = [replace(change, origin=new.origins.get(change.field)) for change in differences(_terms(old), _terms(new))]
    found = tuple(map(review.change, (*restarting, *live)))
    if not found:
        return verdict
    verdict = replace(verdict, changes=found, line=next((c.origin.line for c in found if c.origin), new.line))
    if not restarting:
        return replace(verdict, message=f"{summary(found)}; takes effect with no restart")
    action, when = (Action.RESTART, "stops once idle wherever it no longer belongs") if moved else _when(new)
    return replace(verdict, action=action, reason=Reason.DRIFTED, message=f"{summary(found)}; {when}")


def _when(unit: Unit) -> tuple[Action, str]:
    if unit.supervision.on_change is OnChange.REPORT:
        return Action.NONE, "keeps running as it is, by `on_change: report`"
    if unit.supervision.on_change is OnChange.RESTART:
        return Action.RESTART, "restarts at once, even if busy"
    if unit.launch.mode is Mode.SERVICE and not unit.supervision.busy:
        return Action.RESTART, "has no `busy` command, so it waits for `fleet apply --restart`"
    return Action.RESTART, "restarts when idle"


def _terms(unit: Unit) -> dict[str, Any]:
    """What takes effect with no restart, under the file's names."""
    terms = asdict(unit.supervision) | {"approve": unit.approve, "receive": "batch" if unit.batch else None}
    return {f"restart.{name}" if name in ("backoff", "limit") else name: value for name, value in terms.items()}


def _plainest(unit: Unit) -> Unit:
    built_in = Permissions.EDIT if unit.kind is Kind.AGENT else Permissions.READ_ONLY
    return Unit(unit.id, launch=widening.plainest(unit.launch, built_in))
