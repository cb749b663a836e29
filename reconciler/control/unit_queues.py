"""What waits for standing units, as a report tells it: each queue's depth, and the queues that nobody reads."""

from collections.abc import Sequence

from reconciler.core.frozen import replace
from reconciler.core.model import DISPATCHER, ROUTER, Desired, Unit
from reconciler.core.observed import Activity
from reconciler.core.reasons import Action, Diagnostic, Problem, Reason, Severity, State
from reconciler.core.report import PENDING, Goal, Request, Verdict
from reconciler.host import fences
from reconciler.host.state import StateDir
from reconciler.store import database, doorbell, inbox, inbox_streams
from reconciler.store.inbox import LIVE, Filter
from reconciler.work import budget
from reconciler.work.intake import FLOOD


def annotate(
    state: StateDir, desired: Desired, request: Request, verdicts: Sequence[Verdict]
) -> tuple[list[Verdict], list[Diagnostic]]:
    with database.reading(state) as db:
        depths = inbox_streams.depths(db)
        # An item that the router has read and left where it was is still in its queue.
        depths[ROUTER] = sum(inbox.counts(db, Filter(unrouted=True, statuses=LIVE)).values())
        spent = budget.spent(db, desired.limits)
    depths.pop(DISPATCHER, None)
    units = {unit.id: unit for unit in desired.units if unit.id != DISPATCHER}
    rows, found = [], []
    for verdict in verdicts:
        if unit := units.get(verdict.unit):
            verdict = replace(verdict, queue=depths.get(unit.id, 0))
            if verdict.queue and request.goal is not Goal.DOWN and not (request.projects and unit.id == ROUTER):
                verdict, warnings = _judged(state, unit, verdict, spent and spent.problem)
                found += warnings
        rows.append(verdict)
    if request.goal is not Goal.DOWN:
        found += _outside(desired, request, {stream: n for stream, n in depths.items() if n}, units)
    return rows, found


def _judged(state: StateDir, unit: Unit, verdict: Verdict, spent: Problem | None) -> tuple[Verdict, list[Diagnostic]]:
    waits = _waits(verdict.queue or 0)
    idle = verdict.state is State.COVERED and verdict.activity is Activity.IDLE and verdict.action is Action.NONE
    # Ringing also makes good a ring that never came, as when the database was restored from a backup.
    if unit.takes_work and idle and not doorbell.ring(state, unit.id):
        message, fix = f"{waits}, and nothing can wake its listener", f"Run `fleet apply --restart {unit.id}`."
        return replace(verdict, state=State.TAIL_DOWN, reason=Reason.TAIL_DOWN, message=message, fix=fix), []
    if unit.takes_work or fences.claimant(state, unit.id):
        if spent and unit.takes_work and idle and verdict.reason is None:
            verdict = replace(verdict, state=State.LIMITED, reason=spent.reason, message=spent.message, fix=spent.fix)
        verdict = _adding(verdict, waits)
        if (verdict.queue or 0) <= FLOOD:
            return verdict, []
        message = f"{unit.id} is flooded: {waits} for it, and it gets them in batches"
        return verdict, [Diagnostic(Severity.WARNING, Reason.FLOODED, message, "See what files them: `fleet feed`.")]
    if verdict.failing or verdict.action in PENDING or verdict.state is State.STARTING:
        return verdict, []
    if unit.id == ROUTER:
        fix = "Run `fleet feed --unrouted` and `fleet route ID PROJECT`, or declare `router: {}`."
    elif unit.absence:
        fix = f"Read them with `fleet feed --project {unit.project}`."
    else:
        fix = "Have it run `fleet tail --claim`, or give it `mode: wake`."
    message = f"{waits}, and nothing reads them"
    verdict = replace(_adding(verdict, message), reason=Reason.QUEUE_UNREAD, fix=fix)
    warning = Diagnostic(Severity.WARNING, Reason.QUEUE_UNREAD, f"{unit.id}: {message}", fix)
    return verdict, [] if verdict.failing else [warning]


def _outside(desired: Desired, request: Request, depths: dict[str, int], units: dict[str, Unit]) -> list[Diagnostic]:
    """The queues that no row of this report answers for."""
    found = []
    for stream, depth in depths.items():
        if request.projects and stream == ROUTER:
            message = f"{_waits(depth)} for the router, which is outside this project"
            fix = "See `fleet feed --unrouted`, and `fleet status` for the whole fleet."
            found.append(Diagnostic(Severity.WARNING, Reason.QUEUE_UNREAD, message, fix))
        elif stream not in units and (not request.projects or stream.partition("/")[0] in request.projects):
            severity = Severity.ERROR if request.goal is Goal.STATUS else Severity.WARNING
            message = f"{_waits(depth)} for {stream}, which is no longer declared"
            fix = f"See `fleet feed --active --project {stream.partition('/')[0]}`, and `route` or `drop` each."
            found.append(Diagnostic(severity, Reason.QUEUE_UNREAD, message, fix, desired.file))
    return found


def _adding(verdict: Verdict, words: str) -> Verdict:
    first, newline, rest = verdict.message.partition("\n")
    return replace(verdict, message=f"{first}; {words}{newline}{rest}".removeprefix("; "))


def _waits(depth: int) -> str:
    return "1 item waits" if depth == 1 else f"{depth} items wait"
