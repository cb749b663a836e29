"""Items, threads and needs as JSON values. The command line, MCP and HTTP all show these."""

from typing import Any

from reconciler.core.model import DISPATCHER
from reconciler.core.reasons import Reason, UsageError
from reconciler.store import database, inbox, inbox_streams, ledger, tasks
from reconciler.store.inbox import Event, Filter, Item, Need, Status
from reconciler.work import routing, threads
from reconciler.work.caller import Caller
lazy from reconciler.work import waiting

Json = dict[str, Any]

FEED_PAGE = 50
THREAD_PAGE = 200


def item_json(item: Item) -> Json:
    return item._asdict()


def event_json(event: Event) -> Json:
    return event._asdict()


def need_json(need: Need, item: Item) -> Json:
    """Its `id` is the item's, which is what `answer` takes."""
    fields = {name: getattr(need, name) for name in ("type", "question", "options", "asker", "purpose", "asked")}
    return {"id": item.id, "need": need.id, "project": item.project, "title": item.title, **fields}


def pushed(item: Item, new: bool) -> Json:
    return {"id": item.id, "project": item.project, "new": new}


def need(caller: Caller, asked: Need) -> Json:
    with database.reading(caller.state) as db:
        return need_json(asked, threads.require(db, asked.item))


def show(caller: Caller, number: int, limit: int = THREAD_PAGE, before: int | None = None, room: int = 0) -> Json:
    """The end of the thread, or all of it for a limit of 0. `next` is the `before` of the page ahead of this one.

    With `room`, the page ends at about that many bytes, and only the first event has all of the item's text.
    """
    with database.reading(caller.state) as db:
        item = threads.require(db, number)
        first = inbox.first_event(db, number)
        events = inbox.thread(db, number, _checked(limit, before), before, room=room)
        return {
            **tasks.details(db, number),
            **item_json(item),
            "text": threads.clipped(first.text, room // 8) if room else first.text,
            "waiting": _waiting(caller, item),
            "needs": [need_json(need, item) for need in inbox.open_needs(db, number)],
            "spent": ledger.of_item(db, number)._asdict(),
            "events": [event_json(event) for event in events],
            "next": events[0].id if events and events[0].id != first.id else None,
        }


def feed(caller: Caller, wanted: Filter, limit: int = FEED_PAGE, before: int | None = None) -> Json:
    """Newest first, or all of them for a limit of 0. `next` is the `before` of the following page."""
    with database.reading(caller.state) as db:
        _require_projects(caller, wanted)
        items = inbox.feed(
            db, wanted._replace(search=threads.checked(wanted.search)), _checked(limit, before) and limit + 1, before
        )
    page = items[: limit or None]
    return {"items": [item_json(item) for item in page], "next": page[-1].id if len(page) < len(items) else None}


def needs(caller: Caller, projects: tuple[str, ...] = ()) -> Json:
    with database.reading(caller.state) as db:
        _require_projects(caller, Filter(projects))
        open_needs = inbox.open_needs(db)
        items = {item.id: item for item in inbox.items(db, {need.item for need in open_needs})}
    listed = (need_json(need, items[need.item]) for need in open_needs)
    return {"needs": [need for need in listed if not projects or need["project"] in projects]}


def _waiting(caller: Caller, item: Item) -> Json | None:
    """What keeps it from its agent, or which limit or dependency keeps it from its worker."""
    if item.assignee != DISPATCHER:
        return _for_standing_unit(caller, item)
    if item.status is not Status.OPEN:
        return None
    wait = waiting.why(caller, item)
    return {"message": wait.message, "fix": wait.fix or None} if wait else None


def _for_standing_unit(caller: Caller, item: Item) -> Json | None:
    if caller.is_agent or not item.assignee or item.status not in (Status.OPEN, Status.WORKING):
        return None
    with database.reading(caller.state) as db:
        if not inbox_streams.pending_on(db, item.assignee, item.id, 1):
            return None
    if found := routing.warning(caller, item):
        return {"message": found.message, "fix": found.fix or None}
    return {"message": f"{item.assignee} has yet to reply", "fix": None}


def _require_projects(caller: Caller, wanted: Filter) -> None:
    """A project that is no longer declared can still be asked for, while it has items."""
    with database.reading(caller.state) as db:
        for name in wanted.projects:
            if not inbox.feed(db, Filter([threads.checked(name)]), 1):
                routing.require_project(caller.desired, name)


def _checked(limit: int, before: int | None) -> int:
    if limit < 0 or (before is not None and before < 1):
        raise UsageError(Reason.INVALID_VALUE, "a limit is 0 or more, and `before` is 1 or more")
    return limit
