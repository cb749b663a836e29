"""The morning summary: what needs the owner, what can land, what went wrong, what was done and what it cost."""

import time
from collections.abc import Iterable, Sequence
from datetime import datetime

from reconciler.core.quantities import duration
from reconciler.core.reasons import Reason, UsageError
from reconciler.core.report import SCHEMA, Report, diagnostic_json, verdict_json
from reconciler.core.text import one_line
from reconciler.store import database, inbox, ledger, summary, tasks
from reconciler.store.inbox import Filter, Status
from reconciler.store.ledger import Spending
from reconciler.work import budget, views
from reconciler.work.caller import Caller
from reconciler.work.views import Json
lazy from reconciler.work import landing

LISTED = 20
"""How many items of one kind are named. All are counted."""
DAYS = 14
"""How far back spending is charted."""


def moment(text: str) -> float:
    """From a duration before now, or a date or time in ISO form."""
    try:
        return max(time.time() - duration(text), 1.0)
    except ValueError:
        try:
            return max(datetime.fromisoformat(text).timestamp(), 1.0)
        except ValueError, OverflowError, OSError:
            message = f"{one_line(text, 40)!r} is neither a duration nor a date"
            raise UsageError(Reason.INVALID_VALUE, message, "Give one such as 12h, 7d or 2027-01-31T18:00.") from None


def gather(caller: Caller, status: Report, since: float, projects: tuple[str, ...] = ()) -> Json:
    return summarize(status, of_work(caller, since, projects), ready(caller, unlanded(caller, projects)))


def summarize(status: Report, work: Json, ready: list[Json]) -> Json:
    """Join the three parts, which the dashboard renews each at its own pace."""
    return {
        "schema": SCHEMA,
        "fleet": status.fleet,
        "ok": status.ok,
        **work,
        "ready": ready,
        "unhealthy": [verdict_json(verdict) for verdict in status.units if verdict.failing],
        "diagnostics": [diagnostic_json(found) for found in status.diagnostics],
    }


def of_work(caller: Caller, since: float, projects: tuple[str, ...] = (), limit: int = LISTED) -> Json:
    """What the database knows. Needs and stuck items are listed however old they are."""
    with database.reading(caller.state) as db:
        failed, done = (Filter(projects, statuses=[status], since=since) for status in (Status.FAILED, Status.DONE))
        closed = inbox.counts(db, Filter(projects, statuses=[Status.DONE, Status.FAILED], since=since))
        stuck, stuck_count = summary.stuck(db, projects, limit)
        spent = {name: used for name, used in ledger.by_project(db, since).items() if name in projects or not projects}
        rows = [
            {
                "project": name,
                "done": closed.get((name, Status.DONE), 0),
                "failed": closed.get((name, Status.FAILED), 0),
                **spent.get(name, Spending())._asdict(),
            }
            for name in {*spent, *(name for name, _ in closed)}
        ]
        rows.sort(key=lambda row: (-row["cost"], -row["runs"], row["project"] or ""))
        sums = {name: sum(row[name] for row in rows) for name in ("done", "failed", *Spending._fields)}
        return {
            "since": since,
            "needs": views.needs(caller, projects)["needs"],
            "stuck": [views.item_json(item) for item in stuck],
            "failed": [views.item_json(item) for item in inbox.feed(db, failed, limit)],
            "done": [views.item_json(item) for item in inbox.feed(db, done, limit)],
            "projects": rows,
            "totals": sums | {"stuck": stuck_count},
            "budget": allowance(caller),
        }


def allowance(caller: Caller) -> Json:
    """The last 24 hours of the whole fleet, against its caps."""
    limits, now = caller.desired.limits, time.time()
    with database.reading(caller.state) as db:
        runs, cost = ledger.runs_and_cost(db, now - budget.DAY, now + budget.DAY)
    return {"runs": runs, "daily_runs": limits.daily_runs, "cost": cost, "daily_cost": limits.daily_cost}


def by_day(caller: Caller, days: int) -> list[Json]:
    """Oldest first. A day is 24 hours counted back from now, so the last one is what the caps apply to."""
    first = int(time.time()) + 1 - days * budget.DAY
    with database.reading(caller.state) as db:
        used = ledger.by_period(db, first, budget.DAY)
    starts = (first + day * budget.DAY for day in range(days))
    return [{"start": start, "end": start + budget.DAY, **used.get(start, Spending())._asdict()} for start in starts]


def unlanded(caller: Caller, projects: Sequence[str] = ()) -> dict[str, tuple[int, float]]:
    with database.reading(caller.state) as db:
        return summary.with_unlanded_branches(db, projects)


def ready(caller: Caller, projects: Iterable[str]) -> list[Json]:
    """The branches that wait to land. Each project costs some calls to git, so give only the `unlanded` ones."""
    if not (chosen := list(projects)):
        return []
    items = landing.ready(caller, chosen)
    with database.reading(caller.state) as db:
        return [tasks.details(db, item.id) | views.item_json(item) for item in items]
