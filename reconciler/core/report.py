"""The one report that `plan`, `apply`, `status` and `down` print. Every rendering starts from it."""

from enum import StrEnum
from typing import Any

from reconciler.core.frozen import Frozen, asdict
from reconciler.core.model import Origin
from reconciler.core.observed import Activity
from reconciler.core.reasons import FAILING, Action, Diagnostic, FleetError, Reason, Severity, State

SCHEMA = 1
ACTIONS = frozenset({Action.START, Action.RESTART, Action.STOP})
"""Those that touch a unit."""
PENDING = ACTIONS | {Action.WAIT}


class Goal(StrEnum):
    STATUS = "status"
    CONVERGE = "converge"
    DOWN = "down"


class Request(Frozen):
    """The options of one pass."""

    goal: Goal = Goal.CONVERGE
    projects: tuple[str, ...] = ()
    """Limits the pass to these projects."""
    restart: tuple[str, ...] = ()
    prune: bool = False
    allow_mass_removal: bool = False
    force: bool = False
    drain: float = 0.0
    """How long to wait for busy units."""
    wait: float = 0.0
    """How long to wait for coverage."""
    unattended: bool = False
    """`watch` honours holds and back-offs, which a person's `apply` overrides."""
    settled: bool = True
    """False while the file may be half written. Nothing is stopped on the word of such a file."""
    adopt: bool = False
    new: tuple[str, ...] = ()
    """Units of which the watcher's last full pass found no trace."""

    def presses(self, unit: str) -> bool:
        """Whether `force` and `drain` reach a unit. Beside `restart` they are meant for the named units alone."""
        return not self.restart or unit in self.restart


class Change(Frozen):
    """One field that differs. A variable is named alone, with neither value."""

    field: str
    running: Any = None
    declared: Any = None
    origin: Origin | None = None


class Verdict(Frozen):
    unit: str
    state: State
    action: Action = Action.NONE
    reason: Reason | None = None
    message: str = ""
    fix: str = ""
    line: int | None = None
    pid: int | None = None
    owned: bool = False
    activity: Activity | None = None
    changes: tuple[Change, ...] = ()
    handle: str | None = None
    queue: int | None = None
    """How many items wait for it."""
    if_idle: bool = False
    """The stop or restart goes ahead only if the unit's own check says idle."""
    again: float | None = None
    """When time alone may change this verdict."""

    @property
    def failing(self) -> bool:
        if self.action is Action.REFUSE or (self.reason is Reason.QUEUE_UNREAD and self.state not in _DECLARED_ABSENT):
            return True
        # A start that waits is on its way. A run that is left as it is stays as unhealthy as it is.
        left_running = self.action is Action.WAIT and self.owned
        return self.state in FAILING and (self.action not in PENDING or left_running)


_DECLARED_ABSENT = frozenset({State.LEADLESS, State.PARKED, State.ELSEWHERE})


class Source(Frozen):
    """Where a fleet that follows git stands."""

    url: str
    branch: str | None = None
    tried: str | None = None
    applied: str | None = None


class Report(Frozen):
    fleet: str
    file: str
    revision: str = ""
    goal: Goal = Goal.CONVERGE
    units: tuple[Verdict, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    done: bool = False
    """The actions were carried out, not only planned."""
    bad_file: bool = False
    """The file is broken, and this is about the last applied one."""
    source: Source | None = None

    @property
    def ok(self) -> bool:
        if self.bad_file or any(found.severity is Severity.ERROR for found in self.diagnostics):
            return False
        if self.goal is Goal.DOWN:
            return not any(verdict.action in (Action.WAIT, Action.REFUSE) for verdict in self.units)
        return not any(verdict.failing for verdict in self.units)

    @property
    def pending(self) -> bool:
        unapplied = any(found.reason is Reason.DRIFTED for found in self.diagnostics)
        return unapplied or any(verdict.action in PENDING for verdict in self.units)

    def exit_code(self, check: bool = False) -> int:
        if self.bad_file:
            return 2
        if not self.ok:
            return 1
        return 3 if check and self.pending else 0

    def as_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "ok": self.ok,
            "fleet": self.fleet,
            "file": self.file,
            "revision": self.revision,
            "source": self.source and asdict(self.source),
            "units": [verdict_json(verdict) for verdict in self.units],
            "diagnostics": [diagnostic_json(found) for found in self.diagnostics],
        }


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "unit": verdict.unit,
        "state": verdict.state,
        "action": verdict.action,
        "reason": verdict.reason,
        "message": verdict.message,
        "fix": verdict.fix or None,
        "line": verdict.line,
        "pid": verdict.pid,
        "owned": verdict.owned,
        "activity": verdict.activity,
        "handle": verdict.handle,
        "queue": verdict.queue,
        "changes": [_change_json(change) for change in verdict.changes],
    }


def diagnostic_json(found: Diagnostic) -> dict[str, Any]:
    return {name: getattr(found, name) for name in ("severity", "reason", "message", "fix", "file", "line")}


def refusal_json(error: FleetError) -> dict[str, Any]:
    return {"schema": SCHEMA, "ok": False, "diagnostics": [diagnostic_json(found) for found in error.diagnostics]}


def _change_json(change: Change) -> dict[str, Any]:
    origin = change.origin
    return {
        "field": change.field,
        "running": change.running,
        "declared": change.declared,
        "decided_by": origin and origin.path,
        "line": origin and origin.line,
    }
