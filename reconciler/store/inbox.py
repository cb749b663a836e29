"""Items, their threads and their needs, as they are stored. The rules about them are in `work/`.

Rows are named tuples, which are quick to define at the start of every command.
"""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from enum import StrEnum
from typing import Any, NamedTuple

from reconciler.store.database import Database

LAST_ID = 2**63 - 1
_EVENT_FRAME = 128
"""About what an event takes as JSON, without its text."""


class Status(StrEnum):
    OPEN = "open"
    WORKING = "working"
    BLOCKED = "blocked"
    DONE = "done"
    FAILED = "failed"
    DROPPED = "dropped"


LIVE = (Status.OPEN, Status.WORKING, Status.BLOCKED)


class NeedType(StrEnum):
    DECIDE = "decide"
    ANSWER = "answer"
    SECRET = "secret"
    DESK = "desk"
    WORLD = "world"


class Item(NamedTuple):
    id: int
    status: Status
    project: str | None
    title: str
    status_line: str
    assignee: str
    """The stream that hears of it: a standing unit, `router`, or `dispatcher` while it is a worker's."""
    author: str
    type: str | None
    priority: int
    """Higher goes first."""
    branch: str | None
    worktree: str | None
    parent: int | None
    """The item that it came from."""
    generation: int
    """How many items, filed by agents, lie between it and a word from the owner."""
    turns: int
    """Turns on it since the owner's last word."""
    created: float
    updated: float

    @property
    def closed(self) -> bool:
        return self.status not in LIVE


class Event(NamedTuple):
    id: int
    item: int
    kind: str
    actor: str
    at: float
    text: str
    data: Mapping[str, Any]


class Need(NamedTuple):
    id: int
    item: int
    type: NeedType
    options: tuple[str, ...]
    question: str
    asker: str
    stream: str
    """Who is woken by the answer."""
    purpose: str
    """For a need raised by code, the word by which that code knows the answer. Otherwise empty."""
    asked: float


class Filter(NamedTuple):
    """Every part that is set must match, except that `projects` and `unrouted` add up."""

    projects: Sequence[str] = ()
    unrouted: bool = False
    statuses: Sequence[Status] = ()
    parent: int | None = None
    since: float | None = None
    """Changed at or after this time."""
    search: str = ""
    """Part of the title."""


ITEM_COLUMNS = ", ".join(f"items.{name}" for name in Item._fields)
EVENT_COLUMNS = ", ".join(f"events.{name}" for name in Event._fields)
LISTED = "id IN (SELECT value FROM json_each(?))"
"""Takes one JSON array, so that any number of ids fit."""


def item_from(row: Sequence[Any]) -> Item:
    return Item(row[0], Status(row[1]), *row[2:])


def event_from(row: Sequence[Any]) -> Event:
    return Event._make((*row[:-1], json.loads(row[-1]) if row[-1] else {}))


def marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def add_item(db: Database, **columns: object) -> int:
    now = time.time()
    columns |= {"created": now, "updated": now}
    values = list(columns.values())
    return db.execute(f"INSERT INTO items ({', '.join(columns)}) VALUES ({marks(values)})", values).lastrowid or 0


def update(db: Database, item: int, **columns: object) -> None:
    columns["updated"] = time.time()
    db.execute(
        f"UPDATE items SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", [*columns.values(), item]
    )


def count_turns(db: Database, numbers: Iterable[int], change: int) -> None:
    db.execute(f"UPDATE items SET turns = max(turns + ?, 0) WHERE {LISTED}", [change, json.dumps(list(numbers))])


def item(db: Database, number: int) -> Item | None:
    return next(iter(items(db, [number])), None)


def items(db: Database, numbers: Iterable[int]) -> list[Item]:
    query = f"SELECT {ITEM_COLUMNS} FROM items WHERE {LISTED} ORDER BY id"
    return [item_from(row) for row in db.execute(query, [json.dumps(list(numbers))])]


def item_with_key(db: Database, key: str) -> Item | None:
    row = db.execute(f"SELECT {ITEM_COLUMNS} FROM items WHERE key = ?", [key]).fetchone()
    return item_from(row) if row else None


def feed(db: Database, wanted: Filter, limit: int | None = None, before: int | None = None) -> list[Item]:
    """Newest first. The next page is `before` the last id of this one."""
    where, values = _where(wanted)
    query = f"SELECT {ITEM_COLUMNS} FROM items WHERE {where} AND id < ? ORDER BY id DESC LIMIT ?"
    return [item_from(row) for row in db.execute(query, [*values, *_page(before, limit)])]


def counts(db: Database, wanted: Filter) -> dict[tuple[str | None, Status], int]:
    """By project and status."""
    where, values = _where(wanted)
    rows = db.execute(f"SELECT project, status, count(*) FROM items WHERE {where} GROUP BY project, status", values)
    return {(project, Status(status)): count for project, status, count in rows}


def _page(before: int | None, limit: int | None) -> tuple[int, int]:
    return min(before or LAST_ID, LAST_ID), min(limit or LAST_ID, LAST_ID)


def _where(wanted: Filter) -> tuple[str, list[object]]:
    places = [f"project IN ({marks(wanted.projects)})"] * bool(wanted.projects) + ["project IS NULL"] * wanted.unrouted
    search = wanted.search.lower()
    tests: list[tuple[object, str, Sequence[object]]] = [
        (places, f"({' OR '.join(places)})", wanted.projects),
        (wanted.statuses, f"status IN ({marks(wanted.statuses)})", wanted.statuses),
        (wanted.parent, "parent = ?", [wanted.parent]),
        (wanted.since, "updated >= ?", [wanted.since]),
        # SQLite's own `lower` is several times quicker, and knows only ASCII.
        (wanted.search, f"instr({'lower' if search.isascii() else 'folded'}(title), ?)", [search]),
    ]
    chosen = [(clause, values) for given, clause, values in tests if given]
    return " AND ".join(clause for clause, _ in chosen) or "1", [value for _, values in chosen for value in values]


def add_event(db: Database, item: int, kind: str, actor: str, text: str, data: Mapping[str, Any] | None) -> int:
    values = (item, kind, actor, time.time(), json.dumps(data) if data else None, text)
    query = "INSERT INTO events (item, kind, actor, at, data, text) VALUES (?, ?, ?, ?, ?, ?)"
    return db.execute(query, values).lastrowid or 0


def first_event(db: Database, item: int) -> Event:
    return event_from(
        db.execute(f"SELECT {EVENT_COLUMNS} FROM events WHERE item = ? ORDER BY id LIMIT 1", [item]).fetchone()
    )


def thread(
    db: Database,
    item: int,
    limit: int | None = None,
    before: int | None = None,
    kinds: Sequence[str] = (),
    room: int = 0,
) -> list[Event]:
    """The last `limit` events before the event `before`, oldest first. Past the first, they fit in `room` bytes."""
    chosen = f"AND kind IN ({marks(kinds)})" if kinds else ""
    query = f"SELECT {EVENT_COLUMNS} FROM events WHERE item = ? {chosen} AND id < ? ORDER BY id DESC LIMIT ?"
    found: list[Event] = []
    used = 0
    with closing(db.execute(query, [item, *kinds, *_page(before, limit)])) as rows:
        for event in map(event_from, rows):
            if room and (used := used + len(event.text.encode()) + _EVENT_FRAME) > room and found:
                break
            found.append(event)
    return found[::-1]


def last_event(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM events").fetchone()[0])


def events(db: Database, numbers: Iterable[int]) -> list[Event]:
    query = f"SELECT {EVENT_COLUMNS} FROM events WHERE {LISTED} ORDER BY id"
    return [event_from(row) for row in db.execute(query, [json.dumps(list(numbers))])]


def add_need(db: Database, need: Need) -> Need:
    """Its `id` is chosen here."""
    values = (None, need.item, need.type, json.dumps(need.options), *need[4:])
    added = db.execute(f"INSERT INTO needs ({', '.join(Need._fields)}) VALUES ({marks(values)})", values)
    return need._replace(id=added.lastrowid or 0)


def open_needs(db: Database, item: int | None = None) -> list[Need]:
    """Oldest first."""
    query = f"SELECT {', '.join(Need._fields)} FROM needs INDEXED BY needs_open WHERE settled IS NULL"
    rows = db.execute(query) if item is None else db.execute(f"{query} AND item = ?", [item])
    return sorted(Need(row[0], row[1], NeedType(row[2]), tuple(json.loads(row[3])), *row[4:]) for row in rows)


def settle_need(db: Database, need: int) -> None:
    db.execute("UPDATE needs SET settled = ? WHERE id = ?", [time.time(), need])
