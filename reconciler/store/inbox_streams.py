"""Which events each stream has yet to acknowledge, and what its reader must remember between runs."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from reconciler.core.codec import dumps
from reconciler.core.model import DISPATCHER
from reconciler.store.database import Database
from reconciler.store.inbox import EVENT_COLUMNS, LAST_ID, LISTED, Event, event_from, marks


class Delivery(NamedTuple):
    id: int
    starts: int
    """How often a turn has begun with it."""
    failures: int
    alone: bool
    """It was in a batch that failed, so it gets a turn of its own."""
    event: Event


_SELECT = (
    f"SELECT deliveries.id, starts, failures, alone, {EVENT_COLUMNS} FROM deliveries JOIN events ON events.id = event"
)


def _deliveries(rows: Iterable[Sequence[Any]]) -> list[Delivery]:
    return [Delivery(row[0], row[1], row[2], bool(row[3]), event_from(row[4:])) for row in rows]


def _ids(deliveries: Iterable[Delivery]) -> str:
    return json.dumps([delivery.id for delivery in deliveries])


def deliver(db: Database, stream: str, event: int, item: int) -> None:
    db.execute("INSERT INTO deliveries (stream, event, item) VALUES (?, ?, ?)", [stream, event, item])
    db.ring(stream)


def pending(db: Database, stream: str, limit: int = 100) -> list[Delivery]:
    """Oldest first."""
    query = f"{_SELECT} WHERE stream = ? AND state = 'pending' ORDER BY deliveries.id LIMIT ?"
    return _deliveries(db.execute(query, [stream, limit]))


def pending_items(db: Database, stream: str, limit: int) -> list[int]:
    """The items of the stream's first `limit` pending deliveries, oldest first."""
    query = "SELECT item FROM deliveries WHERE stream = ? AND state = 'pending' ORDER BY id LIMIT ?"
    return list(dict.fromkeys(item for (item,) in db.execute(query, [stream, limit])))


def pending_on(db: Database, stream: str, item: int, limit: int = LAST_ID) -> list[Delivery]:
    where = "deliveries.item = ? AND state != 'acknowledged' AND +state = 'pending' AND +stream = ?"
    return _deliveries(db.execute(f"{_SELECT} WHERE {where} ORDER BY deliveries.id LIMIT ?", [item, stream, limit]))


def last_delivery(db: Database) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM deliveries").fetchone()[0])


def delivered(db: Database, streams: Sequence[str], after: int) -> list[int]:
    """The events of all later deliveries, acknowledged or not."""
    rows = db.execute("SELECT stream, event FROM deliveries WHERE id > ?", [after])
    return [event for stream, event in rows if stream in streams]


def pending_events(db: Database, streams: Sequence[str]) -> list[int]:
    """Of these streams, or with none given, of all."""
    chosen = f"AND stream IN ({marks(streams)})" if streams else ""
    return sorted(
        {row[0] for row in db.execute(f"SELECT event FROM deliveries WHERE state = 'pending' {chosen}", streams)}
    )


def depths(db: Database) -> dict[str, int]:
    """How many items wait for each stream."""
    return dict(
        db.execute("SELECT stream, count(DISTINCT item) FROM deliveries WHERE state = 'pending' GROUP BY stream")
    )


def acknowledge(db: Database, deliveries: Iterable[Delivery]) -> None:
    db.execute(f"UPDATE deliveries SET state = 'acknowledged' WHERE {LISTED}", [_ids(deliveries)])


def count(
    db: Database, deliveries: Iterable[Delivery], starts: int = 0, failures: int = 0, alone: bool = False
) -> None:
    query = f"UPDATE deliveries SET starts = starts + ?, failures = failures + ?, alone = alone OR ? WHERE {LISTED}"
    db.execute(query, [starts, failures, alone, _ids(deliveries)])


def hold(db: Database, item: int) -> None:
    """Keep an item's events from standing units until `release`."""
    _set_on_item(db, item, "state = 'held'")


def release(db: Database, item: int) -> None:
    for (stream,) in db.execute("SELECT stream FROM deliveries WHERE item = ? AND state != 'acknowledged'", [item]):
        db.ring(stream)
    _set_on_item(db, item, "state = 'pending', starts = 0, failures = 0")


def withdraw(db: Database, item: int) -> None:
    """No standing unit needs to hear what it has not yet heard of this item."""
    _set_on_item(db, item, "state = 'acknowledged'")


def restore(db: Database, deliveries: Iterable[Delivery]) -> None:
    db.execute(f"UPDATE deliveries SET state = 'pending' WHERE {LISTED}", [_ids(deliveries)])


def _set_on_item(db: Database, item: int, change: str) -> None:
    query = f"UPDATE deliveries SET {change} WHERE item = ? AND state != 'acknowledged' AND stream != ?"
    db.execute(query, [item, DISPATCHER])


def current_item(db: Database, stream: str) -> int | None:
    row = db.execute("SELECT item FROM streams WHERE name = ?", [stream]).fetchone()
    return row[0] if row else None


def set_current_item(db: Database, stream: str, item: int) -> None:
    _set(db, stream, "item", item)


def conversation(db: Database, stream: str) -> str | None:
    row = db.execute("SELECT conversation FROM streams WHERE name = ?", [stream]).fetchone()
    return row[0] if row else None


def set_conversation(db: Database, stream: str, conversation: object) -> None:
    _set(db, stream, "conversation", dumps(conversation))


def _set(db: Database, stream: str, column: str, value: object) -> None:
    query = f"INSERT INTO streams (name, {column}) VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET {column} = ?2"
    db.execute(query, [stream, value])
