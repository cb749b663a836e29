"""The differences between two declarations that belong to no standing unit: of the fleet, its projects and workers."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reconciler.control.changes import changes
from reconciler.control.review import Review, differences
from reconciler.core import widening
from reconciler.core.frozen import Frozen, asdict, replace
from reconciler.core.model import Desired, Permissions, TaskType, Unit
from reconciler.core.reasons import Problem, Reason, Severity
from reconciler.core.report import Change
from reconciler.core.text import some

Workforce = Mapping[str, TaskType]


class Setting(Frozen):
    scope: str
    """`fleet`, `project api` or `workers of api`, with the task types in brackets unless it is all of them."""
    change: Change
    line: int | None

    def as_json(self) -> dict[str, Any]:
        values = {name: getattr(self.change, name) for name in ("field", "running", "declared")}
        return {"scope": self.scope, **values, "line": self.line}


def changed_settings(review: Review) -> tuple[Setting, ...]:
    return (*(() if review.projects else _of_fleet(review)), *_of_projects(review), *_of_workers(review))


def _setting(review: Review, scope: str, change: Change, line: int | None, wider: Iterable[tuple[str, str]]) -> Setting:
    for _, what in wider:
        review.point_out(scope, what, line)
    return Setting(scope, review.change(change), line)


def _of_fleet(review: Review) -> Iterator[Setting]:
    old, new, line = review.old.desired, review.new.desired, review.new.line
    if old.name not in ("", new.name):
        message = f"a new name is refused while the units of fleet {old.name} run"
        review.tell(Problem(Reason.FLEET_RENAMED, message, "Run `fleet down` there first.", line("name")))
        yield Setting("fleet", Change("name", old.name, new.name), line("name"))
    for change in differences(asdict(old.limits), asdict(new.limits), "limits."):
        wider = widening.of_limit(change.field, change.running, change.declared)
        yield _setting(review, "fleet", change, line(*change.field.split(".")) or line("limits"), wider)
    for name in {**old.backends, **new.backends}:
        before, after = (asdict(side.backends[name]) if name in side.backends else {} for side in (old, new))
        for change in differences(before, after, f"backends.{name}."):
            wider = widening.of_program(change.field, change.running, change.declared)
            yield _setting(review, "fleet", change, line("backends", name), wider)
    told, tells = ({(each.command, each.url): each for each in side.notify} for side in (old, new))
    if told.keys() != tells.keys():
        # A notifier's URL or arguments may be a credential, so it goes by its label alone.
        added = [
            ("notify", f"sends events to another {'program' if each.command else 'address'}: {each.label}")
            for key, each in tells.items()
            if key not in told
        ]
        yield _setting(review, "fleet", Change("notify"), line("notify"), added)


def _of_projects(review: Review) -> Iterator[Setting]:
    for name, project in review.new.desired.projects.items():
        earlier = review.old.desired.projects.get(name)
        keys = ("setup", "verify", *(("repo", "keywords", "base", "pipeline") if earlier else ()))
        before, after = ({key: getattr(side, key, None) for key in keys} for side in (earlier, project))
        for change in differences(before, after) if review.covers(name) else ():
            runs = change.field in ("setup", "verify")
            wider = [*widening.of_program(change.field, change.running, change.declared)] if runs else []
            if change.field == "verify" and not change.declared:
                wider.append(("verify", "no longer verifies its work"))
            line = review.new.line("projects", name, change.field) or project.line
            yield _setting(review, f"project {name}", change, line, wider)


def _of_workers(review: Review) -> Iterator[Setting]:
    old, new = review.old.desired, review.new.desired
    sharing: dict[tuple[int | None, int], list[str]] = {}
    for name in filter(review.covers, new.projects):
        if (has := _workforce(new, name)) is not None:
            sharing.setdefault((_workforce(old, name), has), []).append(name)
    for (had, has), projects in sharing.items():
        yield from _of_workforce(review, {} if had is None else old.workforces[had], new.workforces[has], projects)


def _workforce(desired: Desired, name: str) -> int | None:
    """None for a project that gets no workers."""
    project = desired.projects.get(name)
    return project.workforce if project and not project.absence and desired.has_dispatcher else None


def _of_workforce(review: Review, old: Workforce, new: Workforce, projects: list[str]) -> Iterator[Setting]:
    """One change to `worker` reaches every task type, and is told once."""
    everyone = f"workers of {some(projects)}"
    changed: dict[tuple[str, int | None], tuple[Change, list[str]]] = {}
    wider: dict[tuple[str, int | None], list[str]] = {}

    def line(kind: str, setting: str) -> int | None:
        return review.new.worker_line(projects[0], kind, setting.partition(".")[0])

    def scope(kinds: list[str]) -> str:
        return everyone if len(kinds) == len(new) else f"{everyone} ({', '.join(kinds)})"

    for name, after in new.items():
        before = old.get(name)
        if before == after:
            continue
        own = _own_limits(review, before, after)
        baseline = before or TaskType(name, widening.plainest(after.launch, Permissions.EDIT))
        raised = (found for each in own for found in widening.of_limit(each.field, each.running, each.declared))
        for setting, what in (*widening.of_task_type(baseline, after), *raised):
            wider.setdefault((what, line(name, setting)), []).append(name)
        for change in (*_of_type(before, after), *own) if before else ():
            changed.setdefault((repr(change), line(name, change.field)), (change, []))[1].append(name)
    for (what, at), kinds in wider.items():
        review.point_out(scope(kinds), what, at)
    for (_, at), (change, kinds) in changed.items():
        yield Setting(scope(kinds), review.change(change), at)
    if old and old.keys() != new.keys():
        gone, added = ([name for name in one if name not in other] for one, other in ((old, new), (new, old)))
        yield Setting(everyone, Change("types", gone, added), review.new.line("types"))
    for problem in dict.fromkeys(kind.refusal for kind in new.values() if kind.refusal):
        severity = Severity.WARNING if problem.reason is Reason.HELD else Severity.ERROR
        review.tell(replace(problem, message=f"{everyone}: {problem.message}"), severity)


def _of_type(before: TaskType, after: TaskType) -> Iterator[Change]:
    if before.launch != after.launch:
        # Until a worker is made from it, a type's command may still be one string.
        old, new = (
            replace(launch, command=(launch.command,)) if isinstance(launch.command, str) else launch
            for launch in (before.launch, after.launch)
        )
        yield from changes(old, Unit("", launch=new))
    yield from (Change(name) for name in ("prompt", "context") if getattr(before, name) != getattr(after, name))
    yield from differences(_terms(before), _terms(after))


def _terms(kind: TaskType) -> dict[str, Any]:
    refused = kind.refusal and kind.refusal.reason
    return {"on_exhaust": kind.on_exhaust, "stop_timeout": kind.stop_timeout, "refused": refused}


def _own_limits(review: Review, before: TaskType | None, after: TaskType) -> list[Change]:
    """Those that only follow `limits` are told with it."""
    old, new = review.old.desired.limits, review.new.desired.limits
    found = (Change(key, getattr(before or old, key), getattr(after, key)) for key in ("attempts", "timeout"))
    following = differences(asdict(old), asdict(new))
    return [change for change in found if change.running != change.declared and change not in following]
